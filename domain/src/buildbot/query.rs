//! A request's filters, order, paging and selection, read against a resource's table of fields.

use std::cmp::Ordering;

use indexmap::IndexMap;
use serde_json::{Map, Value};

/// Records in one reply.
pub const MOST_RECORDS: u64 = 10_000;
const MOST_PARAMETERS: usize = 500;

pub type Record = Map<String, Value>;

/// `source` says where its value comes from.
pub struct Field<S> {
    pub name: &'static str,
    pub kind: Kind,
    pub source: S,
}

/// A list of numbers or texts has the kind of its items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    /// Seconds since 1970.
    Time,
    Text,
    Flag,
    /// It can be selected, but not filtered or ordered by.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Op {
    #[strum(serialize = "eq", serialize = "in")]
    In,
    #[strum(serialize = "ne", serialize = "notin")]
    NotIn,
    Lt,
    Le,
    Gt,
    Ge,
    Contains,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    pub field: &'static str,
    pub op: Op,
    /// A comparison has exactly one.
    pub values: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub field: &'static str,
    pub descending: bool,
}

#[derive(Debug, Default)]
pub struct Query {
    pub filters: Vec<Filter>,
    pub order: Vec<Order>,
    pub offset: u64,
    pub limit: Option<u64>,
    /// Empty means all.
    fields: Vec<&'static str>,
    properties: Vec<String>,
}

/// A sentence.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadQuery(String);

impl Query {
    pub fn parse<S>(text: &str, fields: &[Field<S>]) -> Result<Self, BadQuery> {
        let mut parameters: IndexMap<String, Vec<String>> = IndexMap::new();
        for (index, (name, value)) in url::form_urlencoded::parse(text.as_bytes()).enumerate() {
            if index == MOST_PARAMETERS {
                return Err(BadQuery(format!("A query has at most {MOST_PARAMETERS} parameters.")));
            }
            parameters.entry(name.into()).or_default().push(value.into());
        }
        let mut query = Self::default();
        for (name, values) in parameters {
            match name.as_str() {
                "limit" => query.limit = Some(count(&name, &values[0])?),
                "offset" => query.offset = count(&name, &values[0])?,
                "property" => query.properties = values,
                "field" => {
                    let names = values.iter().map(|name| Ok(find(fields, name)?.name));
                    query.fields = names.collect::<Result<_, _>>()?;
                }
                "order" => {
                    let keys = values.iter().map(|key| order(fields, key));
                    query.order = keys.collect::<Result<_, _>>()?;
                }
                _ => query.filters.extend(filter(fields, &name, &values)?),
            }
        }
        let mut used =
            query.filters.iter().map(|it| it.field).chain(query.order.iter().map(|it| it.field));
        match used.find(|name| !query.selects(name)) {
            Some(name) => {
                Err(BadQuery(format!("To filter or order by `{name}`, add `field={name}`.")))
            }
            None => Ok(query),
        }
    }

    /// Adds what the route itself asks for.
    pub fn narrow(&mut self, field: &'static str, op: Op, value: impl Into<Value>) {
        self.filters.push(Filter { field, op, values: vec![value.into()] });
    }

    pub fn selects(&self, field: &str) -> bool {
        self.fields.is_empty() || self.fields.contains(&field)
    }

    pub fn has_properties(&self) -> bool {
        !self.properties.is_empty()
    }

    pub fn wants_property(&self, name: &str) -> bool {
        self.properties.iter().any(|wanted| wanted == "*" || wanted == name)
    }

    /// The one value that a filter lets the field have.
    pub fn only(&self, field: &str) -> Option<i64> {
        self.filters.iter().find_map(|filter| match (filter.op, &filter.values[..]) {
            (Op::In, [value]) if filter.field == field => value.as_i64(),
            _ => None,
        })
    }

    /// The highest value that filters keep the field above, if the query goes on from one as a cursor does.
    pub fn cursor(&self, field: &str) -> Option<i64> {
        let bounds = self.filters.iter().filter(|filter| filter.field == field);
        let bound = |filter: &Filter| match (filter.op, filter.values.first()?.as_i64()?) {
            (Op::Gt, bound) => Some(bound),
            (Op::Ge, bound) => Some(bound.saturating_sub(1)),
            _ => None,
        };
        bounds.filter_map(bound).max()
    }

    /// Answers from records in memory: the page, and how many match in all.
    pub fn apply(&self, mut records: Vec<Record>) -> (Vec<Record>, u64) {
        records.retain(|record| self.filters.iter().all(|it| it.admits(&record[it.field])));
        records.sort_by(|one, other| {
            let by = |&Order { field, descending }| match descending {
                true => compare(&other[field], &one[field]),
                false => compare(&one[field], &other[field]),
            };
            self.order.iter().map(by).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        let total = records.len() as u64;
        let limit = self.limit.unwrap_or(total) as usize;
        let mut page = Vec::from_iter(records.into_iter().skip(self.offset as usize).take(limit));
        page.iter_mut().for_each(|record| record.retain(|name, _| self.selects(name)));
        (page, total)
    }
}

impl Filter {
    pub fn admits(&self, value: &Value) -> bool {
        let is = |wanted: fn(Ordering) -> bool| {
            !value.is_null() && self.values.iter().all(|bound| wanted(compare(value, bound)))
        };
        match self.op {
            Op::In => self.values.contains(value),
            Op::NotIn => !self.values.contains(value),
            Op::Lt => is(Ordering::is_lt),
            Op::Le => is(Ordering::is_le),
            Op::Gt => is(Ordering::is_gt),
            Op::Ge => is(Ordering::is_ge),
            Op::Contains => self.values.iter().any(|wanted| match (value, wanted) {
                (Value::Array(items), _) => items.contains(wanted),
                (Value::String(text), Value::String(part)) => text.contains(part),
                _ => false,
            }),
        }
    }
}

/// Null comes first.
fn compare(one: &Value, other: &Value) -> Ordering {
    fn key(value: &Value) -> (Option<i64>, Option<&str>, Option<bool>) {
        (value.as_i64(), value.as_str(), value.as_bool())
    }
    key(one).cmp(&key(other))
}

fn count(name: &str, text: &str) -> Result<u64, BadQuery> {
    let count = text.trim().parse::<i64>().ok().and_then(|count| count.try_into().ok());
    count.ok_or_else(|| BadQuery(format!("`{name}` is a whole number from 0 up.")))
}

fn find<'a, S>(fields: &'a [Field<S>], name: &str) -> Result<&'a Field<S>, BadQuery> {
    fields.iter().find(|field| field.name == name).ok_or_else(|| {
        let names = Vec::from_iter(fields.iter().map(|field| field.name));
        BadQuery(format!(
            "There is no field `{name}` here; {}",
            crate::config::suggest(name, &names)
        ))
    })
}

fn comparable<'a, S>(fields: &'a [Field<S>], name: &str) -> Result<&'a Field<S>, BadQuery> {
    let field = find(fields, name)?;
    if field.kind == Kind::Opaque {
        return Err(BadQuery(format!("Records cannot be filtered or ordered by `{name}`.")));
    }
    Ok(field)
}

fn order<S>(fields: &[Field<S>], key: &str) -> Result<Order, BadQuery> {
    let name = key.strip_prefix('-');
    Ok(Order { field: comparable(fields, name.unwrap_or(key))?.name, descending: name.is_some() })
}

/// Buildbot passes over a name with `__` that it does not understand, so its clients may send one.
fn filter<S>(fields: &[Field<S>], key: &str, texts: &[String]) -> Result<Option<Filter>, BadQuery> {
    let (name, op) = match key.rsplit_once("__").map(|(name, op)| (name, op.parse())) {
        None => (key, Op::In),
        Some((_, Ok(Op::Lt | Op::Le | Op::Gt | Op::Ge))) if texts.len() > 1 => return Ok(None),
        Some((name, Ok(op))) if fields.iter().any(|field| field.name == name) => (name, op),
        Some(_) => return Ok(None),
    };
    let field = comparable(fields, name)?;
    let read = |text: &String| {
        value(field.kind, text)
            .ok_or_else(|| BadQuery(format!("`{text}` is no value for `{key}`.")))
    };
    let values = texts.iter().map(read).collect::<Result<_, _>>()?;
    Ok(Some(Filter { field: field.name, op, values }))
}

fn value(kind: Kind, text: &str) -> Option<Value> {
    match kind {
        Kind::Int | Kind::Time => text.trim().parse::<i64>().ok().map(Value::from),
        Kind::Flag => match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true.into()),
            "false" | "no" | "off" | "0" => Some(false.into()),
            _ => None,
        },
        Kind::Text => Some(text.into()),
        Kind::Opaque => None,
    }
}

/// Refuses a reply that is too long, since a client might take a part of it for the whole.
pub fn check_size(records: u64) -> Result<(), BadQuery> {
    if records <= MOST_RECORDS {
        return Ok(());
    }
    Err(BadQuery(format!(
        "This asks for more than the {MOST_RECORDS} records that a reply may have. Give a lower `limit`, and go on \
         with a filter on the id or with `offset`."
    )))
}
