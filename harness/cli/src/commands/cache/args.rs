//! The command line of `gimbal cache`.

use std::path::PathBuf;

use crate::output::JsonFlag;

/// List, verify, publish, keep and remove the frozen layouts of GIMBAL_CODE_CACHE
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(clap::Subcommand)]
pub enum Action {
    List(List),
    Verify(Verify),
    Publish(Publish),
    Keep(Keep),
    Clean(Clean),
}

#[derive(clap::Args)]
pub struct Paths {
    /// Cache folders, or files of one [default: $GIMBAL_CODE_CACHE]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub json: JsonFlag,
}

#[derive(clap::Args)]
pub struct Modules {
    /// A program or library that a file is for, if it is not where the file says; may be repeated
    #[arg(long = "module", value_name = "FILE")]
    pub modules: Vec<PathBuf>,
}

/// Show each file's module, seed and size, and whether a process would use it
#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    pub paths: Paths,
}

/// Check files byte for byte against their modules, without running either
#[derive(clap::Args)]
pub struct Verify {
    #[command(flatten)]
    pub paths: Paths,
    #[command(flatten)]
    pub modules: Modules,
}

/// As root, verify users' files and copy them to where they serve everyone
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sudo gimbal cache publish ~ada/.cache/gimbal-code")]
pub struct Publish {
    #[command(flatten)]
    pub paths: Paths,
    #[command(flatten)]
    pub modules: Modules,
    /// The folder to publish to [default: $GIMBAL_SYSTEM_CODE_CACHE, or /var/cache/gimbal]
    #[arg(long, value_name = "DIR")]
    pub to: Option<PathBuf>,
    /// Accept a module that someone other than root can change; its author can then attack other programs
    #[arg(long)]
    pub trust_module: bool,
}

/// Copy one layout out of the cache, for GIMBAL_CODE_REPLAY and for bug reports
#[derive(clap::Args)]
pub struct Keep {
    /// The program, and each stabilized library that it loads
    #[arg(value_name = "MODULE", required = true)]
    pub modules: Vec<PathBuf>,
    /// The folder to keep it in
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// The layout's seed, if the cache has several
    #[arg(long, value_name = "S")]
    pub seed: Option<u64>,
    /// Take the layout of GIMBAL_CODE_CACHE_HOT=1, if the cache has both kinds
    #[arg(long)]
    pub hot: bool,
    /// The cache [default: the system's, and $GIMBAL_CODE_CACHE]
    #[arg(long, value_name = "DIR")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub json: JsonFlag,
}

/// Remove a cache's files; running programs are not disturbed, and other files stay
#[derive(clap::Args)]
pub struct Clean {
    #[command(flatten)]
    pub paths: Paths,
    /// Remove only files that are stale, damaged, untrusted or abandoned
    #[arg(long)]
    pub stale: bool,
}
