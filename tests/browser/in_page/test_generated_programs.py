"""Generated programs give the result of a direct call through `run`, `map`, `stream` and an actor."""

import offmain
from program_generator import generate_program
from support import cases, with_timeout

pool = offmain.Pool(workers=1)

SEEDS_PER_CASE = 12
ROUND_TRIP_COUNT = 3


class LoadedProgram:
    def __init__(self, program, change_count):
        self.program = program
        self.namespace = {"__name__": "__main__"}
        for source in (program.source, *program.changes[:change_count]):
            exec(source, self.namespace)

    def create_arguments(self):
        return eval(self.program.arguments, self.namespace)

    def normalize_result(self, result):
        observations, sentinel = result
        return observations, [
            name for name in self.program.sentinel_names if self.namespace[name] is sentinel
        ]


def call_directly(program, change_count, call_count=1):
    """The calls run in a separate copy of the program, since they change its state."""
    loaded = LoadedProgram(program, change_count)
    actor = loaded.namespace["Actor"](*loaded.create_arguments())
    return [loaded.normalize_result(actor.run()) for _ in range(call_count)]


async def call_in_worker(loaded, interface):
    namespace, all_args = loaded.namespace, [loaded.create_arguments() for _ in range(ROUND_TRIP_COUNT)]
    if interface == "run":
        return [await pool.run(namespace["task"], *args) for args in all_args]
    if interface == "map":
        return await pool.map(namespace["run_item"], all_args, chunksize=ROUND_TRIP_COUNT)
    if interface == "stream":
        return [item for args in all_args async for item in pool.stream(namespace["run_stream"], *args)]
    async with await pool.actor(namespace["Actor"], *all_args[0]) as actor:
        return [await actor.run() for _ in all_args]


async def check_program(seed, *, uses_actor):
    program = generate_program(seed)
    loaded = LoadedProgram(program, 0)
    for change_count, change in enumerate(["", *program.changes]):
        exec(change, loaded.namespace)
        expected = dict.fromkeys(
            ("run", "map", "stream"), call_directly(program, change_count) * ROUND_TRIP_COUNT
        )
        if uses_actor and change_count == len(program.changes):
            expected["actor"] = call_directly(program, change_count, ROUND_TRIP_COUNT)
        for interface, expected_results in expected.items():
            results = [*map(loaded.normalize_result, await call_in_worker(loaded, interface))]
            assert results == expected_results, f"seed {seed}, {interface}, after {change_count} changes"


@with_timeout(120)
@cases(0, 1, 2)
async def test_generated_program_matches_a_direct_call(case_index):
    for seed in range(case_index * SEEDS_PER_CASE, (case_index + 1) * SEEDS_PER_CASE):
        await check_program(seed, uses_actor=seed % 3 == 0)
