//! Builds benchmarks, in parallel and through a cache.

mod cache;
mod compiler;
mod make;
mod products;
mod recipe;
mod seal;
mod source;

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;

use gimbal_engine::{Stop, in_order};

pub use self::compiler::compiler_for;
pub(crate) use self::make::{Built, make};
pub(crate) use self::products::linked_files;
pub(crate) use self::recipe::Recipe;
use self::recipe::Recipes;
pub(crate) use self::source::{Snapshot, is_compiled};
use crate::plan::{Build, Plan};
use crate::{Error, Extent, Progress};

/// Makes each of the plan's builds. One that fails does not stop the others.
///
/// `outputs` are the files and folders that Gimbal will write, which are no part of any source.
pub(crate) fn build_all(
    plan: &Plan,
    outputs: &[PathBuf],
    jobs: NonZeroUsize,
    progress: &mut dyn Progress,
) -> Result<Vec<Result<Built, Error>>, Error> {
    if plan.builds.is_empty() {
        return Ok(Vec::new());
    }
    let cache = gimbal_toolchain::cache_dir("builds")?;
    let mut recipes = Recipes::new(plan, &cache, outputs)?;
    let recipes: Vec<_> = plan.builds.iter().map(|build| recipes.write(build)).collect();
    if let Some(Err(error)) = recipes.iter().find(|recipe| matches!(recipe, Err(Error::Input(_)))) {
        return Err(error.clone());
    }
    progress.begin("Building", Extent::Steps(recipes.len() as u64));
    let jobs_each = jobs.get().div_ceil(recipes.len());
    let work = |(build, recipe): (_, Result<Recipe, _>), stop: &Stop| {
        (build, recipe.and_then(|recipe| make(recipe, jobs_each, stop)))
    };
    let mut results = Vec::new();
    let _ = in_order(jobs, plan.builds.iter().zip(recipes), work, |(build, built): (&Build, _)| {
        progress.advance(&build.label);
        results.push(built);
        ControlFlow::<()>::Continue(())
    });
    Stop::default().check()?;
    let cached = results.iter().flatten().filter(|built| built.was_cached).count();
    if cached > 0 {
        progress.note(&format!("{cached} of {} builds came from the cache", results.len()));
    }
    Ok(results)
}
