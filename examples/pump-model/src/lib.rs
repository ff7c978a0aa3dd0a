use std::sync::LazyLock;

use wasmill::json;

/// One hidden layer. The last weight of each unit is its bias.
struct Model {
    mean: [f64; 3],
    scale: [f64; 3],
    hidden: [[f64; 4]; 8],
    output: [f64; 9],
}

/// Parsed once for each instance.
static MODEL: LazyLock<Model> =
    LazyLock::new(|| Model::parse(include_str!("../model.json")).expect("train.py writes a valid model"));

impl Model {
    fn parse(text: &str) -> json::Result<Self> {
        let mut file: json::Value = json::from_str(text)?;
        Ok(Self {
            mean: json::from_value(file["mean"].take())?,
            scale: json::from_value(file["scale"].take())?,
            hidden: json::from_value(file["hidden"].take())?,
            output: json::from_value(file["output"].take())?,
        })
    }

    fn predict(&self, reading: [f64; 3]) -> f64 {
        let inputs: [f64; 3] = std::array::from_fn(|i| (reading[i] - self.mean[i]) / self.scale[i]);
        let middle = self.hidden.map(|unit| weigh(&unit, &inputs).max(0.0));
        1.0 / (1.0 + (-weigh(&self.output, &middle)).exp())
    }
}

fn weigh(weights: &[f64], inputs: &[f64]) -> f64 {
    weights.iter().zip(inputs.iter().chain(&[1.0])).map(|(weight, input)| weight * input).sum()
}

/// The chance, from 0 to 1, that a pump with these readings has a fault.
#[wasmill::scalar(columns)]
fn fault_risk(rpm: &[f64], vibration: &[f64], temperature: &[f64]) -> Vec<f64> {
    (0..rpm.len()).map(|row| MODEL.predict([rpm[row], vibration[row], temperature[row]])).collect()
}
