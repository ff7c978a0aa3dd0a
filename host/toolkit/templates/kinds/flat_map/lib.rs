use wasmill::Row;

#[derive(Row)]
struct Word<'a> {
    word: &'a str,
}

/// A row for each word of the note.
#[wasmill::flat_map]
fn words(note: Option<&str>) -> impl Iterator<Item = Word<'_>> {
    note.unwrap_or_default().split_whitespace().map(|word| Word { word })
}
