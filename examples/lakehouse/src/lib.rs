use wasmill::Row;

/// All that is kept of a card's number.
#[derive(Row)]
struct Card<'a> {
    network: Option<&'a str>,
    last_four: Option<String>,
    is_valid: Option<bool>,
}

/// A delete has no number, and gives NULLs.
#[wasmill::map]
fn mask(number: Option<&str>) -> Card<'_> {
    let Some(number) = number else { return Card { network: None, last_four: None, is_valid: None } };
    let digits: Vec<u32> = number.chars().filter_map(|c| c.to_digit(10)).collect();
    let network = match digits[..] {
        [4, ..] => "visa",
        [5, 1..=5, ..] => "mastercard",
        [3, 4 | 7, ..] => "amex",
        _ => "other",
    };
    let last_four = digits.last_chunk::<4>().map(|last| last.iter().map(u32::to_string).collect());
    Card { network: Some(network), last_four, is_valid: Some(passes_luhn(&digits)) }
}

fn passes_luhn(digits: &[u32]) -> bool {
    let weighted = digits.iter().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
    (12..=19).contains(&digits.len()) && weighted.map(|n| n / 10 + n % 10).sum::<u32>().is_multiple_of(10)
}
