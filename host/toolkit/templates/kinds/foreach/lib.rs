use wasmill::{Params, Result, http};

#[derive(Params)]
struct Webhook {
    url: Option<String>,
}

/// Posts a message about each payment, or without a URL prints it.
#[wasmill::foreach]
fn notify(card: &str, amount: f64, params: &Webhook) -> Result<()> {
    let message = format!("{card} paid {amount:.2}");
    match &params.url {
        Some(url) => drop(http::post(url).body(message).send()?.error_for_status()?),
        None => println!("{message}"),
    }
    Ok(())
}
