/// The part of an address after the @.
#[wasmill::scalar]
fn domain_of(email: &str) -> Option<&str> {
    Some(email.rsplit_once('@')?.1)
}
