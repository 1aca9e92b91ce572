"""The packs that this machine knows: built in, made by a recipe, or the user's own."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from engine.errors import InputError
from engine.packs.folder import read_info, read_pack
from engine.packs.pack import Pack, PackInfo
from engine.packs.recipe import Recipe
from engine.paths import bundled, data_dir


@dataclass(frozen=True)
class Listing:
    name: str
    info: PackInfo
    folder: Path
    recipe: Recipe | None = None  # while it has yet to be built
    problem: str = ""

    @property
    def downloads(self) -> bool:
        return bool(self.recipe and self.recipe.sources)

    @property
    def own(self) -> bool:
        return self.name not in built_in_names()


@cache
def built_in_names() -> frozenset[str]:
    return frozenset(path.parent.name for path in bundled("datasets").glob("*/*.json"))


def list_packs() -> list[Listing]:
    found: dict[str, Listing] = {}
    for path in sorted(bundled("datasets").glob("*/recipe.json")):
        recipe, name = Recipe.model_validate_json(path.read_bytes()), path.parent.name
        found[name] = Listing(name, recipe.info, data_dir() / "packs" / name, recipe)
    for root in (bundled("datasets"), data_dir() / "packs"):
        for folder in (path.parent for path in root.glob("*/dataset.json")):
            try:
                found[folder.name] = Listing(folder.name, read_info(folder), folder)
            except InputError as error:  # one broken pack must not hide the others
                found[folder.name] = Listing(folder.name, PackInfo(name=folder.name), folder, problem=str(error))
    return [found[name] for name in sorted(found)]


def load_pack(name: str) -> Pack:
    """By name or by folder. A recipe is built first, which may download."""
    listings = {listing.name: listing for listing in list_packs()}
    if listing := listings.get(name):
        if listing.recipe:
            listing.recipe.build(listing.folder)
        return read_pack(listing.folder)
    if (folder := Path(name).expanduser()).is_dir():
        if not (folder / "dataset.json").exists() and [*folder.glob("task.toml"), *folder.glob("*/task.toml")]:
            raise InputError(f"{folder} holds Harbor tasks. Make them a pack first, with `hone pack import`.")
        return read_pack(folder.resolve())
    raise InputError(f"There is no pack named “{name}”, and no such folder. The packs are {', '.join(listings)}.")
