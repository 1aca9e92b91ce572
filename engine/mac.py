"""What a well-mannered Mac app does. Elsewhere each of these does nothing, but for the battery."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from engine.errors import HoneError

ON_MAC = sys.platform == "darwin"
LOW_BATTERY = 15  # percent
CRITICAL_PRESSURE = 4  # DISPATCH_MEMORYPRESSURE_CRITICAL


def app_contents() -> Path | None:
    """Hone.app/Contents, when that is where this Python lives."""
    home = Path(sys.base_prefix)
    return home.parent if home.match("*.app/Contents/Resources") else None


@contextmanager
def awake() -> Iterator[None]:
    """No App Nap and no idle sleep. The display may still sleep, which also calms the GPU's watchdog."""
    if not ON_MAC:
        yield
        return
    foundation = import_module("Foundation")
    process = foundation.NSProcessInfo.processInfo()
    activity = process.beginActivityWithOptions_reason_(foundation.NSActivityUserInitiated, "Training a model")
    try:
        yield
    finally:
        process.endActivity_(activity)


def strain() -> str:
    """Why training should wait, if it should."""
    battery = psutil.sensors_battery()
    if battery and battery.power_plugged is False and battery.percent < LOW_BATTERY:
        return "the battery is low"
    level, size = ctypes.c_int(0), ctypes.c_size_t(4)
    if ON_MAC:
        name = b"kern.memorystatus_vm_pressure_level"
        ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(level), ctypes.byref(size), None, ctypes.c_size_t(0))
    return "this Mac is critically short of memory" if level.value == CRITICAL_PRESSURE else ""


def show_on_dock(text: str) -> None:
    """From the window's thread only."""
    if ON_MAC:
        import_module("AppKit").NSApplication.sharedApplication().dockTile().setBadgeLabel_(text or None)


def _login_item() -> Any:
    return import_module("ServiceManagement").SMAppService.mainAppService()


def opens_at_login() -> bool | None:
    """None unless this is the app, since only a bundle can be a login item."""
    return (
        _login_item().status() == import_module("ServiceManagement").SMAppServiceStatusEnabled
        if app_contents()
        else None
    )


def open_at_login(wanted: bool) -> None:
    item = _login_item()
    done, error = (item.registerAndReturnError_ if wanted else item.unregisterAndReturnError_)(None)
    if not done:
        raise HoneError(f"macOS refused: {error.localizedDescription()} See Login Items in System Settings.")
