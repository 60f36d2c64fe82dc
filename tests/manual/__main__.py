"""`make docs`: write the reference for roles and modules, and bring the files that pages show up to date."""

from . import reference
from .pages import DOCS, with_files

generated = reference.pages(reference.modules(), reference.roles())
for page in reference.written():
    page.unlink()
for name, text in generated.items():
    # Mode x, so that a role or module never replaces a hand-written page of the same name.
    with (reference.DIRECTORY / name).open("x") as file:
        file.write(text)
for page in DOCS.rglob("*.md"):
    page.write_text(with_files(page.read_text()))
