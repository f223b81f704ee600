import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_readmes_kernel_gives_the_readmes_assembly(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.S))
    (file := tmp_path / "saxpy.py").write_text(blocks["python"])
    assert blocks["asm"] in runpy.run_path(str(file))["saxpy"].build("gfx906").text


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            goal = page.parent / path if path else page
            if not goal.exists() or (anchor and anchor not in anchors(goal)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
