//! Turns a query into SQL, by a table of fields. Only the table's own text enters a statement.

use anyhow::{Context, Result};
use domain::buildbot::query::{Field, Filter, Kind, MOST_RECORDS, Op, Order, Query, Record};
use domain::config::Config;
use serde_json::Value;

use crate::store::Db;
use crate::store::value::{Param, Row};

const MOST_SORTED: u64 = 100_000;

pub struct Table {
    pub plural: &'static str,
    /// It has the key `id`.
    pub(super) from: &'static str,
    /// Which rows are records.
    pub(super) only: &'static str,
    /// What [`Source::Made`] reads.
    pub(super) columns: &'static str,
    /// The order of records where a query gives none.
    pub(super) order: Order,
    /// The first is the record's id.
    pub fields: &'static [Field<Source>],
}

pub enum Source {
    /// A time is in milliseconds.
    Sql(&'static str),
    /// When a flag is true and when it is false, which is rare and has an index.
    Usually {
        yes: &'static str,
        no: &'static str,
    },
    /// The id that the table `ids` has for the name in `column`.
    IdOf {
        column: &'static str,
        ids: &'static str,
    },
    Fixed(fn() -> Value),
    Made(fn(&Reading<'_>) -> Result<Value>),
}

pub struct Reading<'a> {
    pub(super) row: &'a Row<'a>,
    pub(super) query: &'a Query,
    pub(super) config: &'a Config,
}

impl Db {
    /// Past [`MOST_RECORDS`] it gives only one more.
    pub async fn records_of(
        &mut self,
        table: &Table,
        query: &Query,
        config: &Config,
    ) -> Result<Vec<Record>> {
        let mut clause = Clause::new(table, query)?;
        let fields = Vec::from_iter(table.fields.iter().filter(|field| query.selects(field.name)));
        let Table { from, columns, .. } = table;
        let selected = String::from_iter(fields.iter().filter_map(|field| {
            let sql = field.source.sql()?;
            Some(match field.kind {
                Kind::Int => format!(", CAST({sql} AS BIGINT) AS as_{}", field.name),
                _ => format!(", {sql} AS as_{}", field.name),
            })
        }));
        let conditions = clause.conditions.join(" AND ");
        let sorts = table.has_span_of_time(query) && self.are_few(table, &clause).await?;
        let order = table.order_by(query, sorts)?;
        let limit = clause.bind(query.limit.unwrap_or(u64::MAX).min(MOST_RECORDS + 1));
        let offset = clause.bind(query.offset);
        // The page is chosen first, so that the fields of the rows before it are never worked out.
        let sql = format!(
            "SELECT {columns}{selected} FROM {from} WHERE id IN (
                 SELECT id FROM {from} WHERE {conditions} ORDER BY {order} LIMIT {limit} OFFSET {offset})
             ORDER BY {order}"
        );
        let record = |row: &Row| {
            let reading = Reading { row, query, config };
            fields.iter().map(|field| Ok((field.name.to_owned(), reading.value(field)?))).collect()
        };
        self.all(&sql, &clause.params(), record).await
    }

    async fn are_few(&mut self, table: &Table, clause: &Clause) -> Result<bool> {
        let (from, conditions) = (table.from, clause.conditions.join(" AND "));
        let sql = format!("SELECT id FROM {from} WHERE {conditions} LIMIT 1 OFFSET {MOST_SORTED}");
        Ok(self.optional(&sql, &clause.params(), |_| Ok(())).await?.is_none())
    }
}

impl Table {
    pub fn id(&self) -> &'static str {
        self.fields[0].name
    }

    fn field(&self, name: &str) -> Result<&Field<Source>> {
        let field = self.fields.iter().find(|field| field.name == name);
        field.with_context(|| format!("{} have no {name}", self.plural))
    }

    fn orders<'a>(&'a self, query: &'a Query) -> &'a [Order] {
        if query.order.is_empty() { std::slice::from_ref(&self.order) } else { &query.order }
    }

    /// Such a span lies far along the index of any other order.
    fn has_span_of_time(&self, query: &Query) -> bool {
        query.filters.iter().any(|filter| {
            filter.field != self.orders(query)[0].field
                && self.field(filter.field).is_ok_and(|field| field.kind == Kind::Time)
        })
    }

    /// Ties go by the key, so that pages never overlap. To have the matches sorted it orders by sums, which have no index.
    fn order_by(&self, query: &Query, sorts: bool) -> Result<String> {
        let orders = self.orders(query);
        let (mut keys, mut direction) = (Vec::new(), "");
        for order in orders {
            let field = self.field(order.field)?;
            let Some(sql) = field.source.sql() else { continue };
            let sum =
                if sorts && matches!(field.kind, Kind::Int | Kind::Time) { " + 0" } else { "" };
            direction = if order.descending { " DESC" } else { "" };
            keys.push(format!("{sql}{sum}{direction}"));
        }
        if orders[0].field != self.id() {
            keys.push(format!("id{direction}"));
        }
        Ok(keys.join(", "))
    }
}

impl Source {
    fn sql(&self) -> Option<String> {
        match self {
            Self::Sql(sql) | Self::Usually { yes: sql, .. } => Some(format!("({sql})")),
            Self::IdOf { column, ids } => {
                Some(format!("(SELECT id FROM {ids} WHERE name = {column})"))
            }
            Self::Fixed(_) | Self::Made(_) => None,
        }
    }
}

impl Reading<'_> {
    fn value(&self, field: &Field<Source>) -> Result<Value> {
        let column = format!("as_{}", field.name);
        Ok(match (&field.source, field.kind) {
            (Source::Fixed(value), _) => value(),
            (Source::Made(make), _) => make(self)?,
            (_, Kind::Int) => self.row.optional::<i64>(&column)?.into(),
            (_, Kind::Time) => self.seconds(&column)?.into(),
            (_, Kind::Flag) => self.row.optional::<bool>(&column)?.into(),
            (_, Kind::Text | Kind::Opaque) => self.row.optional::<String>(&column)?.into(),
        })
    }

    pub(super) fn seconds(&self, column: &str) -> Result<Option<i64>> {
        Ok(self.row.optional::<i64>(column)?.map(|milliseconds| milliseconds / 1000))
    }
}

/// What follows WHERE.
struct Clause {
    conditions: Vec<String>,
    values: Vec<Box<dyn Param + Send>>,
}

impl Clause {
    fn new(table: &Table, query: &Query) -> Result<Self> {
        let conditions = vec![table.only.to_owned()];
        let mut clause = Self { conditions, values: Vec::new() };
        for filter in &query.filters {
            let condition = clause.condition(table.field(filter.field)?, filter)?;
            clause.conditions.push(format!("({condition})"));
        }
        Ok(clause)
    }

    fn condition(&mut self, field: &Field<Source>, filter: &Filter) -> Result<String> {
        Ok(match field.source {
            Source::Sql(sql) => self.compare(&format!("({sql})"), field.kind, filter),
            Source::IdOf { column, ids } => {
                // With `=` the planner knows that it has one name, and can read an index in order.
                let is_one = filter.op == Op::In && filter.values.len() == 1;
                let (is, id) =
                    (if is_one { "=" } else { "IN" }, self.compare("id", Kind::Int, filter));
                format!("{column} {is} (SELECT name FROM {ids} WHERE {id})")
            }
            Source::Usually { yes, no } => {
                match [true, false].map(|flag| filter.admits(&flag.into())) {
                    [true, false] => yes.to_owned(),
                    [false, true] => no.to_owned(),
                    [either, _] => either.to_string(),
                }
            }
            Source::Fixed(value) => filter.admits(&value()).to_string(),
            Source::Made(_) => anyhow::bail!("{} has no column to filter by", field.name),
        })
    }

    fn compare(&mut self, sql: &str, kind: Kind, filter: &Filter) -> String {
        let sign = match filter.op {
            Op::In => "IN",
            Op::NotIn => "NOT IN",
            Op::Lt => "<",
            Op::Le => "<=",
            Op::Gt => ">",
            Op::Ge => ">=",
            Op::Contains => return self.contains(sql, &filter.values),
        };
        let (sql, scale, rest) = match (kind, filter.op) {
            (Kind::Time, Op::In | Op::NotIn) => (format!("{sql} / 1000"), 1, 0),
            // The bound is turned into milliseconds, and not the column into seconds, which has no index.
            (Kind::Time, Op::Le | Op::Gt) => (sql.to_owned(), 1000, 999),
            (Kind::Time, _) => (sql.to_owned(), 1000, 0),
            _ => (sql.to_owned(), 1, 0),
        };
        let places = Vec::from_iter(filter.values.iter().map(|value| match value.as_i64() {
            Some(number) => self.bind(number.saturating_mul(scale).saturating_add(rest)),
            None => self.bind(value.as_str().map(str::to_owned)),
        }));
        match places.is_empty() {
            true => (filter.op == Op::NotIn).to_string(),
            false => format!("{sql} {sign} ({})", places.join(", ")),
        }
    }

    /// Unlike LIKE, this has no wildcards and minds letter case on both engines.
    fn contains(&mut self, sql: &str, parts: &[Value]) -> String {
        let has = |part: &Value| {
            let part = self.bind(part.as_str().map_or_else(|| part.to_string(), str::to_owned));
            format!(
                "{part} = '' OR REPLACE(CAST({sql} AS TEXT), {part}, '') <> CAST({sql} AS TEXT)"
            )
        };
        Vec::from_iter(parts.iter().map(has)).join(" OR ")
    }

    fn bind(&mut self, value: impl Param + Send + 'static) -> String {
        self.values.push(Box::new(value));
        format!("${}", self.values.len())
    }

    fn params(&self) -> Vec<&dyn Param> {
        self.values.iter().map(|value| &**value as &dyn Param).collect()
    }
}
