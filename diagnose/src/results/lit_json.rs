//! What `lit --output` writes, read one test at a time.

use std::fmt;
use std::io::Read;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Passes, TRUNCATION_ERROR, heading, lines, one_line};
use crate::context::Context;
use crate::runners::lit::{Block, Status};

#[derive(Deserialize)]
struct Test {
    name: String,
    code: String,
    output: Option<String>,
}

pub(super) fn read(
    file: impl Read,
    context: &mut Context,
    passes: &mut Passes,
    next_entry: impl Fn(),
) -> Result<Option<String>, String> {
    let mut unknown = None;
    let mut each = |test: Test| {
        next_entry();
        let name = one_line(&test.name);
        let code = test.code.trim().to_ascii_uppercase();
        let status = Status { line: heading(&code, &name), code, name };
        context.findings.count(status.counts());
        if status.passes() {
            passes.note(&status.name);
        }
        if status.code == "FLAKYPASS" {
            context.findings.flaky(&status.name);
        } else if status.fails() {
            let mut block = Block::new(Some(status));
            lines(test.output.as_deref().unwrap_or_default(), context)
                .for_each(|line| block.push(line));
            block.report(context);
        } else if status.counts().total() == 0
            && !matches!(status.code.as_str(), "XFAIL" | "EXCLUDED")
        {
            // Suites can add codes, and the file does not say whether they fail.
            unknown.get_or_insert(status);
        }
    };
    let result = serde_json::Deserializer::from_reader(file).deserialize_map(Tests(&mut each));
    result.map_err(
        |error| {
            if error.is_eof() { TRUNCATION_ERROR.to_owned() } else { error.to_string() }
        },
    )?;
    Ok(unknown.map(|status| format!("{} has the unknown code {}", status.name, status.code)))
}

/// Visits both the file's object and its list `tests`.
struct Tests<'a>(&'a mut dyn FnMut(Test));

impl<'de> Visitor<'de> for Tests<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("lit's results")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut has_tests = false;
        while let Some(key) = map.next_key::<String>()? {
            if key == "tests" {
                has_tests = true;
                map.next_value_seed(Tests(self.0))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        if has_tests { Ok(()) } else { Err(serde::de::Error::missing_field("tests")) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut tests: A) -> Result<(), A::Error> {
        while let Some(test) = tests.next_element()? {
            self.0(test);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Tests<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}
