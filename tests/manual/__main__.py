"""`make docs`: write the reference for roles and modules, and bring the files and tables in other pages up to date."""

from . import backends, reference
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
backends.PAGE.write_text(backends.with_table(backends.PAGE.read_text()))
