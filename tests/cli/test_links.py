"""Every link between the Markdown files, and every page that the source names, is there."""

import re

FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
FOLDERS = "api bench cli cmake codegen docs examples python runtime scripts sim tests tuner"


def files(source_dir, pattern):
    nested = (path for folder in FOLDERS.split() for path in (source_dir / folder).rglob(pattern))
    return sorted([*source_dir.glob(pattern), *nested])


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve(source_dir):
    broken = []
    for page in files(source_dir, "*.md"):
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(source_dir)}: {link}")
    assert not broken, "\n".join(broken)


def test_the_source_names_pages_that_exist(source_dir):
    missing = [
        f"{path.relative_to(source_dir)}: {page}"
        for pattern in ("*.h", "*.cpp", "*.py", "*.sh", "CMakeLists.txt", "Makefile")
        for path in files(source_dir, pattern)
        for page in re.findall(r"\b(docs/[\w-]+\.md|[\w/]+/README\.md)", path.read_text())
        if not (source_dir / page).exists() and not page.startswith("kit/")
    ]
    assert not missing, "\n".join(missing)
