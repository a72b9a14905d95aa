//! Gathers figures over several runs, and prints each one's median.

pub struct Report {
    title: String,
    figures: Vec<(String, Vec<f64>)>,
}

impl Report {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), figures: Vec::new() }
    }

    pub fn add(&mut self, name: &str, value: f64) {
        match self.figures.iter_mut().find(|(known, _)| known == name) {
            Some((_, values)) => values.push(value),
            None => self.figures.push((name.into(), vec![value])),
        }
    }

    pub fn print(self) {
        println!("{}", self.title);
        let width = self.figures.iter().map(|(name, _)| name.chars().count()).fold(46, usize::max);
        for (name, values) in self.figures {
            let runs: Vec<_> = values.iter().copied().map(format_figure).collect();
            println!(
                "  {name:<width$}{:>9}   ({})",
                format_figure(quantile(values, 0.5)),
                runs.join(", ")
            );
        }
    }
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

fn format_figure(value: f64) -> String {
    format!("{value:.*}", usize::from(value < 100.0) + usize::from(value < 10.0))
}
