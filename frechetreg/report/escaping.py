"""Text that stays text in each output format."""

import re

_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # Braces keep a row from being read as an option of the line break before it.
        **{character: f"{{{character}}}" for character in "[]*"},
        **{character: f"${character}$" for character in "<>|"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        '"': r"\textquotedbl{}",
        "²": "$^2$",
        "×": r"$\times$",
        "±": r"$\pm$",
        "−": "$-$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "√": r"$\surd$",
        "…": r"\dots{}",
        **{
            letter: f"$\\{name}$"
            for letter, name in zip(
                "ΘΣαελστ", ["Theta", "Sigma", "alpha", "varepsilon", "lambda", "sigma", "tau"], strict=True
            )
        },
    }
)
_NUMBER = re.compile(r"[+-]?(\d[\d,]*\.?\d*(e[+-]?\d+)?|inf)")


def latex(text: str) -> str:
    return text.translate(_LATEX)


def spreadsheet(text: str) -> str:
    """With an apostrophe before whatever a spreadsheet would run as a formula."""
    runs = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if runs else text
