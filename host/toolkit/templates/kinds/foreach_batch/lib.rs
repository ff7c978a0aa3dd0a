use wasmill::{Params, Result, Row, http};

#[derive(Params)]
struct Webhook {
    url: Option<String>,
}

#[derive(Row)]
struct Payment {
    amount: f64,
}

/// Posts one message about many payments, or without a URL prints it.
#[wasmill::foreach_batch]
fn report(payments: Vec<Payment>, params: &Webhook) -> Result<()> {
    let total: f64 = payments.iter().map(|payment| payment.amount).sum();
    let message = format!("{} payments came to {total:.2}", payments.len());
    match &params.url {
        Some(url) => drop(http::post(url).body(message).send()?.error_for_status()?),
        None => println!("{message}"),
    }
    Ok(())
}
