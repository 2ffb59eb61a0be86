//! The log on stderr, as text or as JSON lines. The coordinator's is the same.

use std::fmt::{self, Write};
use std::io::{IsTerminal, Write as _, stderr};

use serde_json::{Map, Value};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{JsonFields, Writer, debug_fn};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

/// The variable that stands for `--log-format`.
pub const LOG_FORMAT: &str = "BUILDWRIGHT_LOG_FORMAT";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl LogFormat {
    /// Logs as `RUST_LOG` asks, unless the program already has a log.
    pub fn start(self) {
        // These would tell of each try during a bucket's outage.
        let usual = "info,object_store=warn,rustls_platform_verifier=off";
        let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| usual.into());
        let filter = EnvFilter::builder()
            .with_default_directive(LevelFilter::INFO.into())
            .parse_lossy(wanted);
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(stderr)
            .with_ansi(stderr().is_terminal())
            .with_target(false)
            .log_internal_errors(false);
        let _ = match self {
            Self::Text => log.fmt_fields(debug_fn(text_field).delimited(" ")).try_init(),
            Self::Json => log.fmt_fields(JsonFields::new()).event_format(JsonLine).try_init(),
        };
    }

    /// Says why the program ends, whatever `RUST_LOG` is.
    pub fn last_word(self, error: &anyhow::Error) {
        let word = match self {
            Self::Text => format!("error: {error:#}"),
            Self::Json => {
                let mut line = json_line(tracing::Level::ERROR);
                line.insert("message".into(), format!("{error:#}").into());
                Value::Object(line).to_string()
            }
        };
        let _ = writeln!(stderr(), "{word}");
    }
}

/// Libraries that use the `log` crate add these.
fn is_noise(field: &str) -> bool {
    field.starts_with("log.")
}

fn text_field(writer: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    match field.name() {
        "message" => write!(Inert(writer), "{value:?}"),
        name if is_noise(name) => Ok(()),
        name => write!(Inert(writer), "{name}={value:?}"),
    }
}

/// Only an entry starts at the margin, so no text in one can pass for another. Nor can it steer a terminal.
struct Inert<W>(W);

impl<W: Write> Write for Inert<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|letter| match letter {
            '\n' => self.0.write_str("\n    "),
            _ if letter.is_control() => write!(self.0, "{}", letter.escape_default()),
            _ => self.0.write_char(letter),
        })
    }
}

/// One flat object. The library's own format nests a span's fields, so that `build` would be in two places.
struct JsonLine;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for JsonLine {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = json_line(*event.metadata().level());
        let mut add = |fields: &str| {
            let fields: Map<_, _> = serde_json::from_str(fields).unwrap_or_default();
            line.extend(fields.into_iter().filter(|(name, _)| !is_noise(name)));
        };
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(fields) = span.extensions().get::<FormattedFields<JsonFields>>() {
                add(fields);
            }
        }
        let mut own = String::new();
        context.format_fields(Writer::new(&mut own), event)?;
        add(&own);
        writeln!(writer, "{}", Value::Object(line))
    }
}

fn json_line(level: tracing::Level) -> Map<String, Value> {
    let mut now = String::new();
    let _ = SystemTime.format_time(&mut Writer::new(&mut now));
    Map::from_iter([("timestamp".into(), now.into()), ("level".into(), level.as_str().into())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_neither_starts_a_line_nor_steers_a_terminal() {
        let mut line = String::new();
        Inert(&mut line).write_str("é\nERROR\rERROR\x1b[2J\u{85}").unwrap();
        assert_eq!(line, "é\n    ERROR\\rERROR\\u{1b}[2J\\u{85}");
    }
}
