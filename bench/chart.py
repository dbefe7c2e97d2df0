"""Draws times as bars, in SVG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

LIGHT_GREY, DARK_GREY, BLUE = "#b0b7bf", "#55606b", "#0072b2"
BAR_PITCH, GROUP_GAP, LONGEST_BAR = 24, 14, 390


@dataclass(frozen=True)
class Bar:
    label: str
    time: float
    colour: str


def bar_chart(title: str, groups: Mapping[str, Sequence[Bar]], margin: int = 190, decimals: int = 1) -> str:
    """Scales each group to its slowest. The names and labels go in the left margin."""
    parts = []
    y = 42
    for name, bars in groups.items():
        slowest = max(bar.time for bar in bars)
        parts.append(f'<text x="10" y="{y + BAR_PITCH * len(bars) // 2 + 2}" font-weight="bold">{name}</text>')
        for bar in bars:
            length = LONGEST_BAR * bar.time / slowest
            parts.append(f'<text x="{margin - 8}" y="{y + 14}" text-anchor="end">{bar.label}</text>')
            parts.append(f'<rect x="{margin}" y="{y}" width="{length:.0f}" height="19" fill="{bar.colour}"/>')
            parts.append(f'<text x="{margin + 6 + length:.0f}" y="{y + 14}">{bar.time:.{decimals}f}</text>')
            y += BAR_PITCH
        y += GROUP_GAP

    size = f'width="{margin + LONGEST_BAR + 60}" height="{y + 4}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        f'<rect {size} fill="white"/>',
        f'<text x="10" y="22" font-weight="bold">{title}</text>',
    ]
    return "\n".join([*head, *parts, "</svg>\n"])
