"""`python -m publishing handout`, or `site`. Both write into dist/."""

import argparse

from publishing import ROOT
from publishing.handout import build_sdist, write_handout
from publishing.site import write_site

parser = argparse.ArgumentParser(prog="python -m publishing", description="Publish the course, without solutions.")
parser.add_argument("what", choices=["handout", "site"], help="the site also holds the handout, as a download")
what = parser.parse_args().what

dist = ROOT / "dist"
handout = write_handout(dist, build_sdist(dist))
print(f"The handout is {handout}")
if what == "site":
    print(f"The site starts at {write_site(dist, handout)}")
