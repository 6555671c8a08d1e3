"""Takes a worker from a new or restored interpreter to the `Ready` message."""

import json
import os
import traceback
from importlib import import_module

from offmain._platform.ffi import Js
from offmain._protocol import envelope, messages
from offmain._serialization.definitions.module_baselines import module_baselines
from offmain._serialization.packet import unpack
from offmain._serialization.worker_settings import worker_settings
from offmain._snapshot import preloaded
from offmain._snapshot.entropy import reseed_generators
from offmain._snapshot.import_recorder import ImportRecorder
from offmain._version import __version__

from . import files
from .context_switch import install_context_switch
from .dispatcher import Dispatcher
from .heapq_guard import install_heapq_guard
from .initializer import run_initializer
from .matplotlib_backend import install_matplotlib_backend


async def start(host: Js, body: Js, extra: Js) -> None:
    request = messages.BootRequest(*envelope.read(body))
    startup = json.loads(extra.startup)
    reseed_generators()
    module_baselines.is_recording = False
    worker_settings.install()
    install_context_switch()
    files.apply_layout(extra.files)
    dispatcher = Dispatcher(host, request, extra.cells)
    install_heapq_guard()
    install_matplotlib_backend()
    dispatcher.install()
    preloaded.rebind_aliases()
    recorder = ImportRecorder(startup["environment"])
    host.watchImports(recorder.flag, recorder.take_names)

    stage = f"installing {', '.join(request.packages)}"
    try:
        if startup["packages"] and not host.hasInstalledPackages:
            dispatcher.send_control_message(messages.BootProgress("packages", stage))
            from offmain._platform.package_installer import install_packages

            await install_packages(request.packages, request.index_urls)
            host.shareInstalledPackages()
        if startup["preload"]:
            stage = f"importing preload={startup['preload']}"
            dispatcher.send_control_message(messages.BootProgress("packages", stage))
            _import_preloaded_modules(startup["preload"], startup["environment"])
        if request.initializer is not None:
            stage = "running the initializer"
            dispatcher.send_control_message(messages.BootProgress("initializer", stage))
            await run_initializer(unpack(request.initializer, extra), request.assigned_globals)
    except BaseException as error:
        details = "".join(traceback.format_exception(error, limit=-8))
        summary = "".join(traceback.format_exception_only(error)).strip()
        dispatcher.progress.send()
        dispatcher.send_control_message(messages.BootFailed(f"{summary} (while {stage})\n\n{details}"))
        return

    dispatcher.finish_boot(__version__)


def _import_preloaded_modules(names: list[str], environment: dict[str, str]) -> None:
    """Import what the snapshot lacks, in the environment that a later snapshot will use."""
    os.environ.update(environment)
    for name in names:
        import_module(name)
