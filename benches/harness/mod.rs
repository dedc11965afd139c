//! Runs the study's cases under criterion, each variant as `CASE/VARIANT`.

use std::time::Duration;

use anyhow::Result;
use criterion::{Criterion, SamplingMode};
use cushim::machine::Machine;
use cushim::study::Recipe;

/// An iteration is one operation, such as one launch. The command line can change the settings.
pub fn run(machine: &Machine, recipes: Vec<Recipe<'_>>, each: Duration) -> Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(each / 5)
        .measurement_time(each)
        .sample_size(10)
        .nresamples(2000)
        .configure_from_args();
    // The name also keeps criterion from comparing a GPU's figures with the fake's saved ones.
    let label = if machine.fake { " (cuda-fake, wrapper cost only)" } else { "" };
    for recipe in recipes {
        let mut group = criterion.benchmark_group(format!("{}{label}", recipe.id));
        group.sampling_mode(SamplingMode::Flat);
        for variant in &mut recipe.build()?.variants {
            group.bench_function(variant.id, |bencher| {
                // Operations come in whole runs, with the stream drained between them.
                bencher.iter_custom(|wanted| {
                    let runs = wanted.div_ceil(variant.operations.into());
                    let time: Duration = (0..runs).map(|_| variant.run().unwrap()).sum();
                    time.mul_f64(wanted as f64 / (runs * u64::from(variant.operations)) as f64)
                });
            });
        }
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
