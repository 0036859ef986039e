//! A device's kernel objects, and what tells when their launches are over.

use std::sync::{Arc, Mutex, Weak};

use super::object::KernelObject;
use crate::cl::{Event, Queue};
use crate::sync::{BriefMutex, lock};

/// Locked from a launch's first argument until it is queued.
pub(super) type SharedObject = Arc<BriefMutex<KernelObject>>;

/// Launches are over once these markers are, and new ones on these queues.
#[derive(Default)]
pub(crate) struct Unfinished {
    pub queues: Vec<Arc<Queue>>,
    pub markers: Vec<Arc<Event>>,
}

/// Every kernel object on one device. Any of them may have declared any block to the driver.
#[derive(Default)]
pub(crate) struct AllObjects(Mutex<Vec<Weak<BriefMutex<KernelObject>>>>);

impl AllObjects {
    pub(super) fn add(&self, object: KernelObject) -> SharedObject {
        let (object, mut all) = (Arc::new(BriefMutex::new(object)), lock(&self.0));
        if all.len() == all.capacity() {
            all.retain(|known| known.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push(Arc::downgrade(&object));
        object
    }

    /// Waits for the launches that other threads are queueing just now, so that those count too.
    pub fn note_unfinished(&self, unfinished: &mut Unfinished) {
        let all: Vec<SharedObject> = lock(&self.0).iter().filter_map(Weak::upgrade).collect();
        for object in all {
            let object = object.lock();
            unfinished.queues.extend_from_slice(&object.queues);
            unfinished.markers.extend_from_slice(&object.markers);
        }
    }
}
