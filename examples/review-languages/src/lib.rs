/// The language of a text, or NULL if it has no letters.
#[wasmill::scalar]
fn language(text: &str) -> Option<&'static str> {
    whatlang::detect_lang(text).map(|language| language.eng_name())
}
