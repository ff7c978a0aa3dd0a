import wasmill


@wasmill.scalar
def domain_of(email: str) -> str | None:
    """The part of an address after the @."""
    _, at, domain = email.rpartition("@")
    return domain if at else None
