from dataclasses import dataclass

import phonenumbers
import wasmill

# The library imports each country's rules on first use. A component has only the modules that were
# imported while it was built, so they are all loaded here.
phonenumbers.PhoneMetadata.load_all()


@dataclass
class Signup:
    phone: str
    country: str | None


@dataclass
class Phone:
    number: str
    region: str | None
    is_mobile: bool


@wasmill.map
def normalise(signup: Signup) -> Phone:
    """Reads a telephone number as people write it, and gives it in the form E.164."""
    number = phonenumbers.parse(signup.phone, signup.country)
    if not phonenumbers.is_valid_number(number):
        raise ValueError(f"{signup.phone} is not a number that can be called")
    return Phone(
        phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164),
        phonenumbers.region_code_for_number(number),
        phonenumbers.number_type(number) == phonenumbers.PhoneNumberType.MOBILE,
    )
