"""The console's style sheet."""

import re
from importlib.resources import files


def test_tags_have_enough_contrast():
    def luminance(colour):
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in colour]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    style = files("starfeed.console").joinpath("style.css").read_text().replace("#fff;", "#ffffff;")
    tint = int(re.search(r"currentColor (\d+)%", style)[1]) / 100
    themes = re.findall(r":root \{(.*?)\}", style, re.DOTALL)
    assert len(themes) == 2
    for theme in themes:
        found = re.findall(r"--(\w+): #(\w{6})", theme)
        colours = {name: [part / 255 for part in bytes.fromhex(code)] for name, code in found}
        for name in colours.keys() - {"page", "card", "line"}:
            for surface in ("card", "page"):
                pairs = zip(colours[name], colours[surface], strict=True)
                behind = [tint * own + (1 - tint) * other for own, other in pairs]
                low, high = sorted(map(luminance, (colours[name], behind)))
                assert (high + 0.05) / (low + 0.05) >= 4.5, name
