//! Applies the rewriting quirks to a module, in the table's order.

use super::{Effect, QUIRKS, Quirk};
use crate::cl::DeviceInfo;
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::Spirv;
use crate::spirv::conventions::{holders, is_metadata};
use crate::spirv::rewrite::{self, Draft, Route, Table, Wanted};

/// How a table of variables is made, where there is one.
#[derive(Clone, Copy)]
pub(in crate::program) struct TableStyle {
    pub exposes_variables: bool,
    pub route: Route,
    /// Whether it and the variables share a plain buffer.
    pub is_in_buffer: bool,
}

/// What each rewrite works on.
pub(super) struct Mending<'a> {
    pub draft: Draft,
    /// The module before any of them. No rewrite renumbers its ids.
    pub module: &'a Spirv<'a>,
    pub device: &'a DeviceInfo,
    style: TableStyle,
    table: Option<Table>,
}

impl Mending<'_> {
    pub fn host_variables_in_table(&mut self) -> rewrite::Result<bool> {
        let is_exposed: fn(&str) -> bool =
            if self.style.exposes_variables { |name| !is_metadata(name) } else { |_| false };
        let wanted = Wanted { is_exposed, constants: !self.device.global_variables, route: self.style.route };
        // Where the quirk was only forced on, a module that it cannot serve works as it is.
        let fallback = self.device.global_variables.then(|| self.draft.clone());
        let holders = if self.style.is_in_buffer { holders(self.module) } else { Default::default() };
        let prepared = if holders.is_empty() { Ok(()) } else { self.draft.make_holders_relative(&holders) };
        match (prepared.and_then(|()| self.draft.host_in_table(self.module, wanted)), fallback) {
            (Ok(table), _) => self.table = table,
            (Err(_), Some(untouched)) => self.draft = untouched,
            (Err(why), None) => return Err(why),
        }
        Ok(self.table.is_some())
    }
}

#[derive(Default)]
pub(in crate::program) struct Mended {
    /// Absent if no quirk applied, so that the driver gets the bytes unchanged.
    pub spirv: Option<Spirv<'static>>,
    pub applied: Vec<&'static str>,
    pub table: Option<Table>,
}

pub(in crate::program) fn mend(
    quirks: &[&Quirk],
    module: &Spirv<'_>,
    device: &DeviceInfo,
    style: TableStyle,
) -> Result<Mended> {
    if quirks.is_empty() {
        return Ok(Mended::default());
    }
    let failed = |why: rewrite::RewriteError, quirk: &str| {
        let message = format!(
            "it cannot be adapted to the driver, because {why}; SPVLOAD_QUIRKS={quirk} hands it over as it is"
        );
        Error::new(ErrorKind::InvalidImage, message)
    };
    let draft = Draft::new(module).map_err(|why| failed(why, "none"))?;
    let mut mending = Mending { draft, module, device, style, table: None };
    let mut applied: Vec<&'static str> = Vec::new();
    for quirk in quirks {
        if let Effect::Rewrite { apply, .. } = quirk.effect
            && apply(&mut mending).map_err(|why| failed(why, &format!("-{}", quirk.name)))?
        {
            applied.push(quirk.name);
        }
    }
    if applied.is_empty() {
        return Ok(Mended::default());
    }
    let spirv = mending.draft.finish().map_err(|why| failed(why, "none"))?;
    Ok(Mended { spirv: Some(spirv), applied, table: mending.table })
}

/// The module with every quirk on, as a device with no optional ability would get it.
pub fn with_every_quirk(module: &Spirv<'_>) -> Result<Spirv<'static>> {
    let quirks: Vec<&Quirk> = QUIRKS.iter().filter(|quirk| quirk.concerns(module)).collect();
    let style = TableStyle { exposes_variables: true, route: Route::Argument, is_in_buffer: false };
    match mend(&quirks, module, &DeviceInfo::default(), style)?.spirv {
        Some(mended) => Ok(mended),
        None => Spirv::parse(module.bytes().to_vec()).map_err(|why| Error::new(ErrorKind::InvalidImage, why)),
    }
}
