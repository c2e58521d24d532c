//! PostgreSQL. The busiest statements serve all their waiting callers at once, and so share a commit.

mod connect;
mod hosts;
mod tls;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, PoolError};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use self::connect::Connector;
use super::sql::{self, MAX_BATCH, MAX_BATCH_BYTES, MAX_QUEUED, Variant};
use super::{Database, Fault, Result, Row, Statement, Value};
use crate::text::causes;

/// And one more that listens.
const CONNECTIONS: usize = 8;
/// `NOTIFY` is only a hint, which is lost while the listener reconnects.
const EVENT_POLL: Duration = Duration::from_secs(1);

pub(super) struct Postgres {
    pool: Pool,
    connector: Connector,
    /// The callers of each gathered statement.
    queues: Mutex<HashMap<&'static str, mpsc::Sender<Order>>>,
    hint: OnceLock<Arc<Notify>>,
}

struct Order {
    values: Vec<Value>,
    reply: oneshot::Sender<Result<Vec<Row>>>,
}

type Parameter<'v> = (Box<dyn ToSql + Send + Sync + 'v>, Type);

/// Closes a connection whose statement was given up, since it may be dead without knowing it.
struct InUse(Option<Object>);

impl Postgres {
    pub fn new(url: &str, timeout: Duration) -> Result<Self> {
        let connector =
            Connector::new(url, timeout).map_err(|fault| Fault::Refused(format!("store.url: {fault}")))?;
        let manager =
            Manager::from_connect(connector.config.clone(), connector.clone(), ManagerConfig::default());
        let pool = Pool::builder(manager).max_size(CONNECTIONS).build().map_err(Fault::unavailable)?;
        Ok(Self { pool, connector, queues: Mutex::default(), hint: OnceLock::new() })
    }

    pub fn without_migrating(mut self) -> Self {
        self.connector.may_migrate = false;
        self
    }

    async fn gathered(&self, text: &'static str, values: Vec<Value>) -> Result<Vec<Row>> {
        let (reply, replied) = oneshot::channel();
        let start = || {
            let (queue, orders) = mpsc::channel(MAX_QUEUED);
            tokio::spawn(gather(self.pool.clone(), self.connector.clone(), text, orders));
            queue
        };
        _ = self.queues.lock().entry(text).or_insert_with(start).try_send(Order { values, reply });
        replied.await.unwrap_or_else(|_| Err(Fault::crowded()))
    }

    async fn alone(&self, text: &str, values: Vec<Value>) -> Result<Vec<Row>> {
        let parameters = values.iter().map(|value| -> Parameter<'_> {
            match value {
                Value::Integer(integer) => (Box::new(integer), Type::INT8),
                Value::Bytes(bytes) => (Box::new(bytes.as_deref()), Type::BYTEA),
            }
        });
        query(&self.pool, &self.connector, text, parameters.collect()).await
    }
}

impl Database for Postgres {
    fn run(&self, statement: &'static Statement, values: Vec<Value>) -> BoxFuture<'_, Result<Vec<Row>>> {
        match statement.postgres {
            Variant::Same => Box::pin(self.alone(statement.text, values)),
            Variant::Own(text) => Box::pin(self.alone(text, values)),
            Variant::Gathered(text) => Box::pin(self.gathered(text, values)),
        }
    }

    fn pause_for_events(&self) -> BoxFuture<'_, ()> {
        let hint = self.hint.get_or_init(|| {
            let hint = Arc::new(Notify::new());
            tokio::spawn(self.connector.clone().listen(hint.clone()));
            hint
        });
        Box::pin(async { _ = tokio::time::timeout(EVENT_POLL, hint.notified()).await })
    }
}

async fn gather(pool: Pool, connector: Connector, text: &'static str, mut orders: mpsc::Receiver<Order>) {
    while let Some(first) = orders.recv().await {
        let (mut bytes, mut batch) = (sql::size(&first.values), vec![first]);
        while batch.len() < MAX_BATCH
            && bytes < MAX_BATCH_BYTES
            && let Ok(order) = orders.try_recv()
        {
            bytes += sql::size(&order.values);
            batch.push(order);
        }
        batch.retain(|order| !order.reply.is_closed());
        let Some(first) = batch.first() else { continue };
        let arrays = (0..first.values.len()).map(|index| array(&batch, index)).collect();
        let rows = tokio::time::timeout(connector.timeout, query(&pool, &connector, text, arrays)).await;
        match rows.unwrap_or_else(|_| Err(Fault::timed_out())).and_then(|rows| by_caller(rows, batch.len())) {
            Ok(all) => batch.into_iter().zip(all).for_each(|(order, rows)| _ = order.reply.send(Ok(rows))),
            Err(fault) => batch.into_iter().for_each(|order| _ = order.reply.send(Err(fault.clone()))),
        }
    }
}

/// One parameter's value from each order.
fn array(batch: &[Order], index: usize) -> Parameter<'_> {
    let (mut integers, mut blobs) = (Vec::new(), Vec::new());
    for order in batch {
        match &order.values[index] {
            Value::Integer(integer) => integers.push(*integer),
            Value::Bytes(bytes) => blobs.push(bytes.as_deref()),
        }
    }
    if blobs.is_empty() {
        (Box::new(integers), Type::INT8_ARRAY)
    } else {
        (Box::new(blobs), Type::BYTEA_ARRAY)
    }
}

fn by_caller(rows: Vec<Row>, callers: usize) -> Result<Vec<Vec<Row>>> {
    let mut all: Vec<Vec<Row>> = std::iter::repeat_with(Vec::new).take(callers).collect();
    for mut row in rows {
        let caller = usize::try_from(row.integer()? - 1).ok().and_then(|index| all.get_mut(index));
        caller.ok_or_else(Fault::damaged)?.push(row);
    }
    Ok(all)
}

async fn query(
    pool: &Pool,
    connector: &Connector,
    text: &str,
    parameters: Vec<Parameter<'_>>,
) -> Result<Vec<Row>> {
    let taken = pool.get().await.map_err(|error| match error {
        PoolError::Backend(error) => error.into(),
        other => Fault::unavailable(other),
    });
    let mut in_use = InUse(None);
    let client = in_use.0.insert(taken?);
    if client.statement_cache.size() == 0 {
        connector.set_up(client).await?;
    }
    let types: Vec<Type> = parameters.iter().map(|(_, kind)| kind.clone()).collect();
    let values: Vec<&(dyn ToSql + Sync)> = parameters.iter().map(|(value, _)| &**value as _).collect();
    let statement = client.prepare_typed_cached(&in_dialect(text), &types).await?;
    let rows = client.query(&statement, &values).await?;
    in_use.0 = None;
    rows.iter().map(read).collect()
}

fn in_dialect(text: &str) -> String {
    // Unlike `clock_timestamp`, this one can bound the scan of an index.
    text.replace("{now}", "(date_part('epoch', statement_timestamp()) * 1000)::bigint")
        .replace("{for share}", "FOR SHARE")
        .replace("{skip locked}", "FOR UPDATE SKIP LOCKED")
}

fn read(row: &tokio_postgres::Row) -> Result<Row> {
    let column = |(index, column): (usize, &tokio_postgres::Column)| match *column.type_() {
        Type::INT8 => Ok(Value::Integer(row.try_get(index)?)),
        _ => Ok(Value::Bytes(row.try_get::<_, Option<Vec<u8>>>(index)?.map(Bytes::from))),
    };
    row.columns().iter().enumerate().map(column).collect::<Result<_>>().map(Row::new)
}

impl Drop for InUse {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(said) = error.as_db_error() else {
            let cause = causes(&error);
            return if tls::is_refusal(&error) { Self::Refused(cause) } else { Self::Unavailable(cause) };
        };
        // Only the message, since the details can quote a row.
        let (code, message) = (said.code(), said.message().to_owned());
        match *code {
            SqlState::DISK_FULL => Self::Full,
            SqlState::LOCK_NOT_AVAILABLE | SqlState::T_R_DEADLOCK_DETECTED => Self::Locked,
            // The classes for a bad login, no such database, no such schema, and no privilege or bad syntax.
            _ if ["28", "3D", "3F", "42"].iter().any(|class| code.code().starts_with(class)) => {
                Self::Refused(message)
            }
            _ => Self::Unavailable(message),
        }
    }
}
