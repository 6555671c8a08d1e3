"""Creates lanes from the arguments of `Pool.lane`."""

from offmain._scheduler import OVERLOAD_POLICIES, Lane, Limits, QueueQuota
from offmain._validation import (
    validate_choice,
    validate_count,
    validate_limit,
    validate_optional,
    validate_string,
)


def create_lane(
    limits: Limits, name: object, max_queued: object, overload: object, rate: object, max_running: object
) -> Lane:
    lane_name = validate_string("name", name)
    return Lane(
        lane_name,
        QueueQuota(
            f"the lane {lane_name!r}",
            validate_optional(validate_count, "max_queued", max_queued, minimum=1) or limits.max_queued,
            limits.max_queued_bytes,
            OVERLOAD_POLICIES[validate_choice("overload", overload, OVERLOAD_POLICIES)](),
        ),
        rate=validate_limit("rate", rate, positive=True),
        max_running=validate_optional(validate_count, "max_running", max_running, minimum=1),
    )
