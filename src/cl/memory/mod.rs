//! Device memory that has addresses. One of these implementations is chosen for each device, once,
//! and no caller asks which it is.

mod addresses;
mod arenas;
mod host_view;
mod interface;
mod svm;
mod usm;

use std::sync::Arc;

pub(crate) use addresses::Addresses;
pub(crate) use arenas::arena_count;
pub use interface::{End, HostAccess, Memory, Residence};

use super::{Context, Feature, PointerKind};

/// The memory whose addresses are of this kind. With `may_use_host`, it is the host's own memory on
/// a device that can reach all of that. A device that lacks the kind refuses each call.
pub(crate) fn memory_of(context: &Arc<Context>, kind: PointerKind, may_use_host: bool) -> Arc<dyn Memory> {
    let (has_system_svm, context) = (context.device.info.supports(Feature::SystemSvm), context.clone());
    match kind {
        PointerKind::Svm if may_use_host && has_system_svm => Arc::new(svm::System(svm::Svm(context))),
        PointerKind::Svm => Arc::new(svm::Svm(context)),
        PointerKind::Usm => Arc::new(usm::Usm::new(context)),
        PointerKind::DeviceAddress | PointerKind::Probed => Arc::new(arenas::Arenas::new(context, kind)),
    }
}
