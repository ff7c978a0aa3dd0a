//! Whether a query may be deployed, or may take another's place.

use std::sync::Arc;

use wasmill_engine::Query;
use wasmill_model::{Result, signal::Signal};

use super::{
    Queries,
    definition::{Definition, Submission, environment},
};
use crate::{
    problem::{Code, Outcome, Problem},
    rows,
    wire::{Compatibility, Diagnostic, Preview, PreviewRequest, Rows, SinkRows, Validation},
};

const PREVIEW_ROWS: usize = 100;

pub fn require_compatible(verdict: Compatibility) -> Outcome<()> {
    if verdict.compatible {
        return Ok(());
    }
    let mut problem = Code::Incompatible.because(format!(
        "the query cannot use its checkpoint: {}. Undo the change, or start afresh: delete the query with \
         `purge=true` and deploy it again",
        verdict.conflicts.join("; ")
    ));
    problem.conflicts = verdict.conflicts;
    Err(problem)
}

impl Queries {
    pub(super) fn require_free_name(&self, name: &str) -> Outcome<()> {
        if self.find(name).is_err() {
            return Ok(());
        }
        let mut problem = Code::AlreadyExists.because(format!(
            "a query named `{name}` exists; upgrade it with `PUT /api/v1/queries/{name}`, or choose another name"
        ));
        problem.field = Some("name".into());
        Err(problem)
    }

    /// Two queries on one checkpoint would fence each other.
    pub(super) fn require_free_checkpoint(&self, new: &Definition) -> Outcome<()> {
        let Some(path) = &new.own_checkpoint else { return Ok(()) };
        let overlaps = |theirs: &std::path::PathBuf| theirs.starts_with(path) || path.starts_with(theirs);
        let owners =
            self.names_where(|other| other.name != new.name && other.own_checkpoint.iter().any(overlaps));
        let Some(owner) = owners.first() else { return Ok(()) };
        let mut problem = Code::InUse.because(format!(
            "{} overlaps the checkpoint of `{owner}`; give each query a `checkpointLocation` of its own",
            path.display()
        ));
        (problem.field, problem.queries) = (Some("checkpointLocation".into()), owners);
        Err(problem)
    }

    /// A module may have been deleted while the query was being checked.
    pub(super) fn require_modules(&self, definition: &Definition) -> Result<()> {
        definition.modules.values().try_for_each(|pin| self.services.modules.pin(&pin.to_string()).map(drop))
    }

    /// Compares a query with its checkpoint, and with the version that it is to replace.
    pub(super) fn judge(
        &self,
        new: &Definition,
        query: &Query,
        old: Option<&Definition>,
    ) -> Result<Compatibility> {
        let verdict = query.compatibility()?;
        let (mut changes, mut conflicts) = (Vec::new(), verdict.refusals);
        if let Some(old) = old {
            let (from, to) =
                (old.checkpoint_location(&self.services), new.checkpoint_location(&self.services));
            if from != to {
                conflicts.push(format!("the checkpoint moves from {} to {}", from.display(), to.display()));
            }
            for (alias, to) in &new.modules {
                let from = old.modules.get(alias).filter(|from| *from != to);
                changes.extend(from.map(|from| format!("module `{alias}` goes from {from} to {to}")));
            }
        }
        changes.extend(verdict.changes);
        Ok(Compatibility { compatible: conflicts.is_empty(), changes, conflicts })
    }

    /// Does all that a deployment or an upgrade would check, and changes nothing.
    pub fn validate(&self, submission: &Submission, upgrade: Option<&str>) -> Outcome<Validation> {
        let old = upgrade.map(|name| self.find(name)).transpose()?.map(|handle| handle.definition());
        let name = submission.parse().ok().and_then(|spec| spec.name).or(upgrade.map(String::from));
        let exists = name.as_ref().is_some_and(|name| self.find(name).is_ok());
        let mut validation =
            Validation { valid: false, name, exists, errors: Vec::new(), plan: None, compatibility: None };
        let mut check = || -> Outcome<bool> {
            let (new, query) = Definition::check(&self.services, submission, upgrade)?;
            validation.plan = Some(new.plan.clone());
            self.require_free_checkpoint(&new)?;
            let verdict = self.judge(&new, &query, old.as_deref())?;
            if exists {
                let compatible = verdict.compatible;
                validation.compatibility = Some(verdict);
                return Ok(compatible);
            }
            require_compatible(verdict).map(|()| true)
        };
        match check() {
            Ok(valid) => validation.valid = valid,
            Err(problem) => {
                let Problem { detail, field, line, column, .. } = *problem;
                validation.errors.push(Diagnostic { message: detail, field, line, column });
            }
        }
        Ok(validation)
    }

    pub fn preview(&self, request: PreviewRequest, signal: Arc<Signal>) -> Result<Preview> {
        let limit = rows::limit(request.limit, PREVIEW_ROWS)?;
        let submission = Submission { text: request.query, vars: request.vars };
        let prepare = || {
            let mut spec = submission.parse()?;
            spec.checkpoint_location = None;
            Ok((spec.zone()?, Query::prepare(&spec, &environment(&self.services, None, Arc::default()))?))
        };
        let (zone, query) = prepare().map_err(|error| submission.locate(error))?;
        let result = query.preview(&request.samples, limit, signal)?;
        let mut preview = Preview { sinks: Vec::new(), dead_letters: Rows::default(), logs: result.logs };
        for (name, answer) in result.outputs {
            let rows = rows::show(&answer, zone, &self.services.secrets)?;
            match name == wasmill_model::query::DEAD_LETTERS {
                true => preview.dead_letters = rows,
                false => preview.sinks.push(SinkRows { name, rows }),
            }
        }
        Ok(preview)
    }
}
