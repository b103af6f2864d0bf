//! `gimbal report`.

use std::fs;
use std::path::{Path, PathBuf};

use gimbal_files::Kind;
use gimbal_report::Options;
use gimbal_report::html::{self, FIGURE_FOLDER, Figure, Report, ReportError};
use gimbal_results::bisection::Bisection;
use gimbal_results::explanation::Stored;
use serde::Serialize;

use crate::destination::Destination;
use crate::failure::{Failure, Outcome, Status};
use crate::measuring::DirectionFlags;
use crate::output::JsonFlag;

const PAGE: &str = "index.html";

/// Draw a results folder as one HTML page, with SVG and PNG figures for papers
#[derive(clap::Args)]
pub struct Args {
    /// A folder that `run`, `compare`, `diff`, `bisect` or `explain` wrote with --out
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write index.html and figures/ here, in place of DIR
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The page's title [default: the folder's name]
    #[arg(long)]
    title: Option<String>,
    /// The metric to judge by, such as cpu or peak_memory [default: the experiment's]
    #[arg(long)]
    metric: Option<String>,
    /// The treatment that the others are compared with [default: the experiment's]
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// Changes within this many percent count as equivalent [default: the experiment's]
    #[arg(long, value_name = "PCT")]
    margin: Option<f64>,
    #[command(flatten)]
    direction: DirectionFlags,
    #[command(flatten)]
    json: JsonFlag,
}

/// The files that were written. Paths that are not UTF-8 are spelled as nearly as JSON allows.
#[derive(Serialize)]
struct Written {
    page: String,
    figures: Vec<String>,
}

/// Runs the subcommand.
pub fn run(args: Args) -> Outcome {
    let title = args.title.clone().unwrap_or_else(|| default_title(&args.folder));
    let (html, figures, warnings) = draw(&args, &title)?;
    let out = args.out.as_ref().unwrap_or(&args.folder);
    let written = save(&html, &figures, out)?;
    let text = match figures.len() {
        0 => format!("Wrote {}\n", written.page),
        count => format!(
            "Wrote {}, and {} as SVG and PNG in {}\n",
            written.page,
            gimbal_report::format::count(count, "figure"),
            out.join(FIGURE_FOLDER).display()
        ),
    };
    args.json.emit(&text, &written, &warnings)?;
    Ok(Status::Success)
}

/// The page, its figures and the warnings, of runs, or else of a bisection or of what `gimbal explain` found.
fn draw(args: &Args, title: &str) -> Result<(String, Vec<Figure>, Vec<String>), Failure> {
    let findings = Stored::read(&args.folder).map_err(Failure::input)?;
    if !gimbal_results::is_results_folder(&args.folder) {
        if let Some(bisection) = Bisection::read(&args.folder).map_err(Failure::input)? {
            let (html, figures) = html::bisection_page(title, &bisection).map_err(Failure::tool)?;
            return Ok((html, figures, Vec::new()));
        }
        let folder = args.folder.display();
        let findings = findings.ok_or_else(|| {
            Failure::input(format!(
                "{folder} is not a results folder; make one with `gimbal run --out` or `gimbal compare --out`"
            ))
        })?;
        let (html, figures) = html::explanation_page(title, &findings).map_err(Failure::tool)?;
        return Ok((html, figures, findings.warnings));
    }
    let mut data = gimbal_results::read_folder(&args.folder).map_err(Failure::input)?;
    if let Some(direction) = args.direction.get() {
        data.runs.iter_mut().for_each(|run| run.metrics.orient(args.metric.as_deref(), direction));
    }
    let options =
        Options { metric: args.metric.clone(), baseline: args.baseline.clone(), margin_percent: args.margin };
    let Report { html, figures, analysis } = html::report(title, &data, &options, findings.as_ref())
        .map_err(|error| match error {
            ReportError::Analysis(_) => Failure::input(format!("{}: {error}", args.folder.display())),
            ReportError::Render(_) => Failure::tool(error),
        })?;
    Ok((html, figures, analysis.warnings))
}

fn default_title(folder: &Path) -> String {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    format!("Gimbal report: {}", folder.file_name().unwrap_or_default().display())
}

/// Writes the page and its figures. The only files that it replaces or removes are an earlier page and that page's figures.
fn save(html: &str, figures: &[Figure], out: &Path) -> Result<Written, Failure> {
    let (page, folder) = (Destination { path: out.join(PAGE), kind: Kind::Html }, out.join(FIGURE_FOLDER));
    page.check()?;
    let previous = fs::read_to_string(&page.path).unwrap_or_default();
    let links = |page: &str, path: &Path| {
        page.contains(&format!("href=\"{FIGURE_FOLDER}/{}\"", path.file_name().unwrap_or_default().display()))
    };
    let both = figures.iter().flat_map(|figure| {
        [(figure, "svg", Kind::Svg, figure.svg.as_bytes()), (figure, "png", Kind::Png, &figure.png)]
    });
    let files: Vec<_> = both
        .map(|(figure, ending, kind, bytes)| {
            (Destination { path: folder.join(&figure.name).with_extension(ending), kind }, bytes)
        })
        .collect();
    let is_foreign =
        |path: &Path, bytes: &[u8]| !links(&previous, path) && fs::read(path).is_ok_and(|old| old != bytes);
    if let Some((file, _)) = files.iter().find(|(file, bytes)| is_foreign(&file.path, bytes)) {
        return Err(Failure::input(format!(
            "cannot write {}: it is no figure of an earlier report; choose another folder with --out",
            file.path.display()
        )));
    }
    let deepest = if files.is_empty() { out } else { &folder };
    fs::create_dir_all(deepest).map_err(|error| {
        Failure::input(format!(
            "cannot write {}: {error}; choose another folder with --out",
            deepest.display()
        ))
    })?;
    files.iter().try_for_each(|(file, bytes)| file.write(bytes))?;
    page.write(html)?;
    // A figure that only the previous page had would pass for current. The report is complete either way.
    let all = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    all.filter(|path| links(&previous, path) && !links(html, path))
        .for_each(|path| _ = fs::remove_file(path));
    Ok(Written {
        page: page.path.display().to_string(),
        figures: files.iter().map(|(file, _)| file.path.display().to_string()).collect(),
    })
}
