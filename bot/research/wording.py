"""Small pieces of the sentences that results give about themselves."""


def counted(count: int, noun: str) -> str:
    """Such as "1 year" or "1,200 years"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
