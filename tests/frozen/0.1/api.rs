//! Every public item of release 0.1, with its type. It is compiled, and never run.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use axum::body::{Bytes, HttpBody};
use axum::http::HeaderMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use trunnion::{
    Arguments, CallInfo, CallKind, CallState, CancelReason, Client, ClientBuilder, ClientError,
    CompletionRequest, Config, Content, Context, Elicited, Error, HandleOptions, Handles, InputRequired,
    IntoOutput, Json, Level, Listener, Message, Method, Next, Principal, Prompt, Question, Resource,
    Response, ResponseBody, Result, Schema, Server, ServerBuilder, Service, SetupError, SetupErrorKind,
    StoreError, Task, TaskEvent, Tool, ToolResult, TraceContext, config,
};

type Setup<T = ()> = std::result::Result<T, SetupError>;
type Asked<T = Value> = std::result::Result<T, ClientError>;

fn any<T>() -> T {
    unreachable!()
}

fn gives<T>(_: impl Future<Output = T> + Send) {}

/// Calls each function with arguments of exactly these types.
macro_rules! functions {
    ($owner:ty { $($name:ident($($argument:ty),*) -> $result:ty;)* }) => {
        $(let _: $result = <$owner>::$name($(any::<$argument>()),*);)*
    };
}

macro_rules! futures {
    ($owner:ty { $($name:ident($($argument:ty),*) -> $result:ty;)* }) => {
        $(gives::<$result>(<$owner>::$name($(any::<$argument>()),*));)*
    };
}

macro_rules! fields {
    ($owner:ty { $($name:ident: $type:ty),* }) => { $(let _: $type = any::<$owner>().$name;)* };
}

macro_rules! implement {
    ([$($type:ty),*]: $($bounds:tt)*) => {{
        fn check<T: $($bounds)*>() {}
        $(check::<$type>();)*
    }};
}

macro_rules! section {
    ($owner:ty { $($fields:tt)* }) => {
        implement!([$owner]: Debug + Clone + Default + Serialize + DeserializeOwned + Send + Sync);
        fields!($owner { $($fields)* });
    };
}

// A type parameter stands for all that a user may pass, so that a tighter bound does not compile.

fn server<A: Arguments, R: IntoOutput, F, Fut>(address: impl Display + Send + Clone)
where
    F: Fn(A, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R>> + Send + 'static,
{
    functions!(ServerBuilder {
        version(ServerBuilder, &str) -> ServerBuilder;
        instructions(ServerBuilder, &str) -> ServerBuilder;
        build(ServerBuilder) -> Setup<Server>;
    });
    functions!(Server {
        builder(&str) -> ServerBuilder;
        add_tool(&Server, Tool, F) -> Setup;
        add_resource(&Server, Resource, F) -> Setup;
        add_prompt(&Server, Prompt, F) -> Setup;
        add_method(&Server, Method, F) -> Setup;
        remove_tool(&Server, &str) -> Setup<bool>;
        remove_resource(&Server, &str) -> Setup<bool>;
        remove_prompt(&Server, &str) -> Setup<bool>;
        notify_tools_changed(&Server) -> ();
        notify_resources_changed(&Server) -> ();
        notify_prompts_changed(&Server) -> ();
        notify_resource_updated(&Server, &str) -> ();
        calls(&Server) -> Vec<CallInfo>;
        cancel_call(&Server, u64) -> bool;
        service(&Server) -> Setup<Service>;
        stop(&Server) -> ();
    });
    futures!(Server {
        run_stdio(&Server) -> Setup;
        task_log(&Server, &str) -> std::result::Result<Option<Vec<TaskEvent>>, StoreError>;
    });
    gives::<Setup>(any::<&Server>().run_http(address.clone()));
    gives::<Setup<Listener>>(any::<&Server>().listen(address));
    functions!(Listener { address(&Listener) -> SocketAddr; });
    futures!(Listener { close(Listener) -> (); });
    futures!(Service { close(&Service) -> (); });
    let _: axum::Router = axum::Router::new().route_service("/", any::<Service>());
    implement!([ResponseBody]: HttpBody<Data = Bytes, Error = std::io::Error> + Debug + Send);
    functions!(Response { new(R) -> Response; is_error(&Response) -> bool; });
    futures!(Next { run(Next) -> Result<Response>; });
}

fn hooks<Text, Holder, Verified, Wrapped>(
    configure: impl FnOnce(&mut Config),
    codec: impl Fn(String) -> Text + Send + Sync + Clone + 'static,
    tell: impl Fn(Context) -> Holder + Send + Sync + 'static,
    verify: impl Fn(String, Context) -> Verified + Send + Sync + 'static,
    sink: impl FnMut(Value) + Send + 'static,
    wrap: impl Fn(Context, Next) -> Wrapped + Send + Sync + 'static,
) where
    Text: Future<Output = Result<String>> + Send + 'static,
    Holder: Future<Output = Result<Option<String>>> + Send + 'static,
    Verified: Future<Output = Result<Option<Principal>>> + Send + 'static,
    Wrapped: Future<Output = Result<Response>> + Send + 'static,
{
    let server: &Server = any();
    let _: ServerBuilder = any::<ServerBuilder>().configure(configure);
    let _: Setup = server.set_state_codec(codec.clone(), codec);
    let () = server.set_state_principal(tell);
    let () = server.set_token_verifier(verify);
    let () = server.set_audit_sink(sink);
    let () = server.middleware(wrap);
}

fn definitions<S: Into<Schema>, Texts: IntoIterator<Item: AsRef<str>>, Test, Suggest, Fut>()
where
    Test: Fn(Option<&Principal>) -> bool + Send + Sync + 'static,
    Suggest: Fn(CompletionRequest, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Vec<String>>> + Send + 'static,
{
    macro_rules! setters {
        ([$($owner:ty),*] $setters:tt) => { $(setters!($owner $setters);)* };
        ($owner:ty { $($name:ident($($argument:ty),*))* }) => {
            functions!($owner { $($name($owner $(, $argument)*) -> $owner;)* })
        };
    }
    setters!([Tool, Resource, Prompt, Method] {
        timeout(Duration) input_schema(S) scopes(Texts) step_up(bool) visible(Test)
    });
    setters!([Tool, Resource, Prompt] { title(&str) description(&str) icons(Value) meta(Value) });
    setters!([Tool, Resource] { annotations(Value) });
    setters!([Resource, Prompt] { complete(&str, Suggest) });
    setters!([Tool] {
        output_schema(S) exclusive(bool) cancellable(bool) task(Task) restartable(bool) defer_task(bool)
    });
    setters!([Resource] { mime_type(&str) size(u64) allow_traversal(bool) cache(Duration) cache_public(bool) });
    setters!([Question] { key(&str) approvers(Texts) });
    setters!([InputRequired] { ask(&str, Question) state(&str) });
    setters!([HandleOptions] { ttl(Duration) once(bool) });
    setters!([ToolResult] { meta(Value) error() });
    functions!(Tool { new(&str) -> Tool; });
    functions!(Prompt { new(&str) -> Prompt; });
    functions!(Method { new(&str) -> Method; });
    functions!(Resource { new(&str, &str) -> Resource; template(&str, &str) -> Resource; });
    functions!(InputRequired { new() -> InputRequired; });
    functions!(Question {
        form(&str, S) -> Question;
        url(&str, &str) -> Question;
        sampling(Value) -> Question;
        roots() -> Question;
    });
}

fn context<Data: Serialize, Shared: Serialize + Sync + 'static, Extension: Send + Sync + 'static, Form, Kept, Work>(
    approvers: impl IntoIterator<Item: AsRef<str>>,
    questions: impl IntoIterator<Item = Question>,
) where
    Form: Arguments,
    Kept: Serialize + DeserializeOwned + Send + Sync,
    Work: Future<Output = Result<Kept>> + Send,
{
    functions!(Context {
        report_progress(&Context, f64, Option<f64>, Option<&str>) -> bool;
        log(&Context, Level, Data) -> bool;
        debug(&Context, Data) -> bool;
        info(&Context, Data) -> bool;
        warning(&Context, Data) -> bool;
        error(&Context, Data) -> bool;
        is_cancelled(&Context) -> bool;
        close_sse_stream(&Context) -> ();
        request_id(&Context) -> Value;
        kind(&Context) -> CallKind;
        name(&Context) -> &str;
        arguments(&Context) -> Value;
        trace_context(&Context) -> Option<TraceContext>;
        uri(&Context) -> Option<&str>;
        meta(&Context) -> Value;
        headers(&Context) -> Option<&HeaderMap>;
        extension(&Context) -> Option<&Extension>;
        principal(&Context) -> Option<&Principal>;
        protocol_version(&Context) -> &'static str;
        client_info(&Context) -> Option<Value>;
        client_capabilities(&Context) -> Value;
        handles(&Context) -> Handles<'_>;
        input_responses(&Context) -> Option<Value>;
        request_state(&Context) -> Option<String>;
        task_id(&Context) -> Option<String>;
        set_status(&Context, &str) -> ();
    });
    futures!(Context {
        cancelled(&Context) -> CancelReason;
        elicit(&Context, &str) -> Result<Elicited<Form>>;
        elicit_url(&Context, &str, &str) -> Result<Elicited<()>>;
        sample(&Context, Value) -> Result<Value>;
        list_roots(&Context) -> Result<Value>;
        step(&Context, &str, Work) -> Result<Kept>;
        continue_as_task(&Context) -> Result<()>;
    });
    gives::<Result<Elicited<Form>>>(any::<&Context>().elicit_from::<Form>(approvers, any::<&str>()));
    gives::<Result<Vec<Value>>>(any::<&Context>().ask(questions));
    futures!(Handles<'_> {
        seal(&Handles, &str, &Shared) -> Result<String>;
        seal_with(&Handles, &str, &Shared, HandleOptions) -> Result<String>;
        open(&Handles, &str, &str) -> Result<Kept>;
        revoke(&Handles, &str) -> Result<()>;
    });
}

fn results<Block: Into<Content>, Blocks: IntoIterator<Item = Content>, Text: Into<String>, Data, Cause>()
where
    Data: Serialize + 'static,
    Cause: Into<Box<dyn std::error::Error>>,
{
    functions!(Content {
        text(&str) -> Content;
        image(&[u8], &str) -> Content;
        audio(&[u8], &str) -> Content;
        resource(&str, &str, &str) -> Content;
        resource_link(&str, &str) -> Content;
        from_value(Value) -> Content;
    });
    functions!(Message { user(Block) -> Message; assistant(Block) -> Message; });
    functions!(ToolResult { new(Blocks) -> ToolResult; structured(ToolResult, &Data) -> Result<ToolResult>; });
    functions!(Error {
        tool(Text) -> Error;
        rpc(i64, Text) -> Error;
        refused(Text) -> Error;
        resource_not_found() -> Error;
        input_required(InputRequired) -> Error;
        with_data(Error, Value) -> Error;
        is_suspended(&Error) -> bool;
        from(Cause) -> Error;
    });
    let _: std::result::Result<u8, Error> = any::<Result<u8>>();
    let _: std::result::Result<u8, i8> = any::<Result<u8, i8>>();
}

fn conversions<In: DeserializeOwned + JsonSchema + Send + 'static, Out: Serialize + JsonSchema + Send + 'static>() {
    implement!([In, (), Value]: Arguments);
    implement!([(), String, &'static str, Vec<u8>, Value, bool, i32, i64, u32, u64, usize, f64]: IntoOutput);
    implement!([Content, Vec<Content>, Message, Vec<Message>, ToolResult, Json<Out>]: IntoOutput);
    implement!([Content, Schema]: for<'a> From<&'a str> + From<String>);
    implement!([Schema]: From<Value>);
    let _: Out = Json(any::<Out>()).0;
}

fn client<Answer, Fut>()
where
    Answer: Fn(String, Value) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Value>> + Send + 'static,
{
    functions!(ClientBuilder {
        options(ClientBuilder, Value) -> ClientBuilder;
        answer(ClientBuilder, Answer) -> ClientBuilder;
    });
    futures!(ClientBuilder {
        connect(ClientBuilder, &Server) -> Setup<Client>;
        dial(ClientBuilder) -> Setup<Client>;
    });
    functions!(Client {
        builder() -> ClientBuilder;
        introduction(&Client) -> Value;
        protocol_version(&Client) -> &'static str;
        notifications(&Client) -> Vec<Value>;
    });
    futures!(Client {
        connect(&Server) -> Setup<Client>;
        close(Client) -> ();
        request(&Client, &str, Value) -> Asked;
        watch(&Client, &[&str]) -> Asked<()>;
        list_tools(&Client) -> Asked;
        call_tool(&Client, &str, Value) -> Asked;
        read_resource(&Client, &str) -> Asked;
        get_prompt(&Client, &str, Value) -> Asked;
        next_notification(&Client) -> Asked;
    });
}

const _: () = {
    assert!(ClientError::METHOD_NOT_FOUND == -32601_i64);
    assert!(ClientError::INVALID_PARAMS == -32602_i64);
    assert!(ClientError::TIMED_OUT == -33008_i64);
    assert!(ClientError::CONNECTION_FAILED == -33002_i64);
    assert!(ClientError::UNAUTHENTICATED == -33001_i64);
    assert!(ClientError::AT_CAPACITY == -33029_i64);
    assert!(ClientError::FORBIDDEN == -33003_i64);
};

fn values() {
    fields!(ClientError { code: i64, message: String, data: Option<Value> });
    fields!(CompletionRequest { value: String, arguments: BTreeMap<String, String> });
    fields!(TraceContext { traceparent: String, tracestate: Option<String>, baggage: Option<String> });
    fields!(TaskEvent {
        kind: String, at: SystemTime, key: Option<String>, by: Option<String>, reason: Option<String>
    });
    fields!(CallInfo {
        id: u64, kind: CallKind, name: String, request_id: Value, protocol_version: &'static str,
        state: CallState, elapsed: Duration, task_id: Option<String>
    });
    fields!(Principal {
        subject: Option<String>, tenant: Option<String>, issuer: Option<String>, client_id: Option<String>,
        scopes: Vec<String>, claims: Map<String, Value>, expires_at: Option<u64>
    });
    functions!(Principal { new(&str) -> Principal; });
    functions!(SetupError { kind(&SetupError) -> SetupErrorKind; });
    functions!(CallKind { name(CallKind) -> &'static str; });
    functions!(CallState { name(CallState) -> &'static str; });
    functions!(Level { name(Level) -> &'static str; parse(&str) -> Option<Level>; });

    macro_rules! variants {
        ($owner:ty: $($name:ident)*) => {
            implement!([$owner]: Debug + Copy + Eq + Send + Sync);
            let _: &[$owner] = &[$(<$owner>::$name),*];
        };
    }
    variants!(CallKind: Tool Resource Prompt Completion Method);
    variants!(CallState: Queued Running Asking Stopping);
    variants!(CancelReason: Client Host Timeout Shutdown);
    variants!(Level: Debug Info Notice Warning Error Critical Alert Emergency);
    variants!(SetupErrorKind: Config Definition Io);
    variants!(Task: Optional Required);
    variants!(config::EnvelopeFormat: Json Compact Binary);
    let _: [Elicited<u8>; 3] = [Elicited::Accept(0), Elicited::Decline, Elicited::Cancel];
}

fn traits() {
    implement!([Client, ClientBuilder, Handles<'_>, Listener, Error, Tool, Resource, Prompt, Method]:
        Debug + Send + Sync);
    implement!([Next, Response]: Debug + Send);
    implement!([ServerBuilder]: Debug + Clone + Send + Sync);
    implement!([Server, Service, Context, Content, Message, ToolResult, Schema, Question, Json<u8>]:
        Debug + Clone + Send + Sync);
    implement!([CallInfo, CompletionRequest, StoreError]: Debug + Clone + Send + Sync);
    implement!([HandleOptions, InputRequired, Principal]: Debug + Clone + Default + Send + Sync);
    implement!([ClientError, SetupError, Elicited<u8>, Principal, TaskEvent, TraceContext]:
        Debug + Clone + Eq + Send + Sync);
    implement!([ClientError, SetupError, StoreError]: std::error::Error);
    implement!([Principal, config::EnvelopeFormat]: Serialize + DeserializeOwned);
    implement!([TraceContext]: Serialize);
    implement!([Error]: Display);
    implement!([Level]: Ord);
}

fn configuration() {
    let _: Config = any::<config::Config>();
    section!(config::Config {
        name: String, version: String, title: Option<String>, description: Option<String>,
        website_url: Option<String>, icons: Option<Vec<Value>>, instructions: Option<String>,
        protocol: config::Protocol, cache: config::Cache, limits: config::Limits, http: config::Http,
        state: config::State, store: config::Store, tasks: config::Tasks, auth: Option<config::Auth>,
        policy: config::Policy, envelope: Option<config::Envelope>, audit: config::Audit,
        telemetry: config::Telemetry
    });
    section!(config::Protocol {
        versions: Vec<String>, strict: bool, coerce: bool, page_size: usize, list_changed: bool
    });
    section!(config::Cache {
        ttl: Duration, public: bool
    });
    section!(config::Limits {
        message_bytes: usize, buffered_bytes: usize, buffered_bytes_per_principal: usize,
        definition_bytes: usize, depth: usize, calls: usize, calls_per_principal: usize,
        calls_per_minute: u32, rounds: usize, journal_bytes: usize, marks: usize, call_timeout: Duration,
        call_timeout_max: Duration, request_timeout: Duration, slow_call: Duration, read_timeout: Duration,
        connections: usize, connections_per_principal: usize, sessions: usize,
        sessions_per_principal: usize, session_idle: Duration, eof_grace: Duration, drain: Duration
    });
    section!(config::Http {
        listen: Option<String>, path: String, allowed_origins: Vec<String>, allowed_hosts: Vec<String>,
        keep_alive: Duration, tls: Option<config::Tls>, trusted_proxies: Vec<String>,
        client_cert_header: Option<String>, health: Option<String>, ready: Option<String>,
        metrics: Option<String>, metrics_token: Option<String>
    });
    section!(config::Tls {
        cert: PathBuf, key: PathBuf, client_ca: Option<PathBuf>, require_client_cert: bool
    });
    section!(config::State {
        secrets: Vec<String>, ttl: Duration, single_use: bool, audience: Option<String>
    });
    section!(config::Store {
        url: Option<String>, timeout: Duration, memory_bytes: usize
    });
    section!(config::Tasks {
        ttl: Duration, lease: Duration, per_principal: usize, concurrency: usize, restarts: usize,
        drain: Duration, poll_interval: Duration
    });
    section!(config::Auth {
        resource: Option<String>, tokens: Vec<config::Token>, jwt: Option<config::Jwt>,
        introspection: Option<config::Introspection>, authorization_servers: Vec<String>,
        scopes_supported: Vec<String>, method_scopes: BTreeMap<String, Vec<String>>,
        scope_implies: BTreeMap<String, Vec<String>>, require_bound: bool, timeout: Duration,
        allow_http: bool
    });
    section!(config::Token {
        token: String, subject: String, tenant: Option<String>, scopes: Vec<String>
    });
    section!(config::Jwt {
        issuer: String, jwks: Option<String>, audience: Option<String>, tenant_claim: Option<String>,
        algorithms: Vec<String>, refresh: Duration
    });
    section!(config::Introspection {
        issuer: String, url: Option<String>, client_id: String, client_secret: String,
        audience: Option<String>, tenant_claim: Option<String>, cache: Duration
    });
    section!(config::Policy {
        methods: Option<Vec<String>>, deny_methods: Vec<String>, tools: Option<Vec<String>>,
        deny_tools: Vec<String>, prompts: Option<Vec<String>>, deny_prompts: Vec<String>,
        resources: Option<Vec<String>>, deny_resources: Vec<String>
    });
    section!(config::Envelope {
        id: String, format: config::EnvelopeFormat, key: config::EnvelopeKey,
        peers: Vec<config::EnvelopePeer>, ttl: Duration, max_ttl: Duration, skew: Duration,
        per_sender: usize
    });
    section!(config::EnvelopeKey {
        id: String, secret: Option<String>, ed25519: Option<String>
    });
    section!(config::EnvelopePeer {
        id: String, key_id: String, secret: Option<String>, ed25519: Option<String>, tenant: Option<String>,
        scopes: Vec<String>, correlates: bool
    });
    section!(config::Audit {
        path: Option<PathBuf>
    });
    section!(config::Telemetry {
        otlp: Option<String>, headers: BTreeMap<String, String>, sample: f64
    });
}
