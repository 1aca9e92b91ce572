"""Colours for light and dark, following the system's palette."""

from string import Template

from PySide6.QtGui import QIcon, QPalette
from PySide6.QtWidgets import QApplication

from engine.paths import bundled

# name: (light, dark)
COLOURS = {
    "text": ("#1d1d1f", "#f2f2f5"),
    "muted": ("#66666b", "#a1a1a8"),
    "card": ("#ffffff", "#232326"),
    "stripe": ("#f7f7f9", "#29292d"),
    "panel": ("#f2f2f5", "#323237"),
    "sidebar": ("#e6e6ea", "#252528"),
    "selected": ("#cfcfd6", "#44444a"),
    "line": ("#d9d9de", "#3f3f45"),
    "tool": ("#e8f1fd", "#23344d"),
    "mark": ("#ffe58a", "#77610c"),
    "accent": ("#0a6fe0", "#4a9eff"),
    "good": ("#1f7a37", "#4fd06f"),
    "warn": ("#a85f00", "#ffb340"),
    "bad": ("#c4271c", "#ff6b61"),
    "purple": ("#8944ab", "#cf8cf5"),
    "teal": ("#00808c", "#5ad0dc"),
    "good_fill": ("#e1f4e5", "#1f3d28"),
    "warn_fill": ("#fff2d6", "#463618"),
    "bad_fill": ("#fde6e4", "#4a2523"),
}
SERIES = ("accent", "good", "warn", "purple", "teal", "bad", "muted")


def colours() -> dict[str, str]:
    dark = QApplication.palette().color(QPalette.ColorRole.Window).lightness() < 128
    return {name: pair[dark] for name, pair in COLOURS.items()}


def style_sheet() -> str:
    return Template((bundled("resources") / "window.qss").read_text(encoding="utf-8")).substitute(colours())


def glyph(name: str, colour: str = "muted") -> QIcon:
    import qtawesome

    return qtawesome.icon(f"ph.{name}", color=colours()[colour])


def picture(name: str) -> QIcon:
    return QIcon(str(bundled("resources") / "icons" / f"{name}.svg"))
