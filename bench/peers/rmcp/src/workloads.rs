//! The tool that each `--workload` adds.

use std::sync::LazyLock;
use std::time::Duration;

use rmcp::handler::server::router::tool::ToolRoute;
use rmcp::handler::server::tool::{InputResponses, RequestState};
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::{
    CallToolResponse, CallToolResult, ContentBlock, InputRequests, InputRequiredResult,
    ProgressNotificationParam, RequestStateCodec, SealOptions,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, tool};
use serde_json::json;

use crate::{Arguments, Echo, orders};

const REPORTS: u32 = 100;
const STATE_TTL: Duration = Duration::from_secs(600);

static CODEC: LazyLock<RequestStateCodec> = LazyLock::new(|| {
    RequestStateCodec::try_new(*b"a key that guards only a benchmark").expect("the key is long enough")
});

static QUESTION: LazyLock<InputRequests> = LazyLock::new(|| {
    let form = json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]});
    let params = json!({"mode": "form", "message": "What is your name?", "requestedSchema": form});
    serde_json::from_value(json!({"who": {"method": "elicitation/create", "params": params}}))
        .expect("the question is well formed")
});

pub fn route(workload: &str) -> Option<ToolRoute<Echo>> {
    match workload {
        "nested" => Some(ToolRoute::new(Echo::invoice_tool_attr(), Echo::invoice)),
        "progress" => Some(ToolRoute::new(Echo::count_tool_attr(), Echo::count)),
        "question" => Some(ToolRoute::new(Echo::greet_tool_attr(), Echo::greet)),
        _ => None,
    }
}

fn invalid(reason: impl ToString) -> ErrorData {
    ErrorData::invalid_params(reason.to_string(), None)
}

impl Echo {
    #[tool]
    fn invoice(&self, Parameters(arguments): Parameters<orders::Arguments>) -> Json<orders::Invoice> {
        Json(orders::invoice(arguments))
    }

    #[tool]
    async fn count(
        &self,
        Parameters(Arguments { text }): Parameters<Arguments>,
        context: RequestContext<RoleServer>,
    ) -> Result<String, ErrorData> {
        let token = context.meta.get_progress_token().ok_or_else(|| invalid("no progress token"))?;
        for done in 1..=REPORTS {
            let report =
                ProgressNotificationParam::new(token.clone(), done.into()).with_total(REPORTS.into());
            let sent = context.peer.notify_progress(report).await;
            sent.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        }
        Ok(text)
    }

    #[tool]
    fn greet(
        &self,
        Parameters(Arguments { text }): Parameters<Arguments>,
        RequestState(state): RequestState,
        InputResponses(answers): InputResponses,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some((state, answer)) = state.zip(answers.and_then(|mut answers| answers.remove("who"))) else {
            let options = SealOptions::new().associated_data(text.as_bytes()).ttl(STATE_TTL);
            let state = CODEC.seal_with(b"asked", &options);
            return Ok(InputRequiredResult::new(Some(QUESTION.clone()), Some(state)).into());
        };
        CODEC.open_with(&state, text.as_bytes()).map_err(invalid)?;
        let name = answer["content"]["name"].as_str().ok_or_else(|| invalid("no name"))?;
        Ok(CallToolResult::success(vec![ContentBlock::text(format!("{text} {name}"))]).into())
    }
}
