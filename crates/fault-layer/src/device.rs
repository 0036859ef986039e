//! Changes what devices say about themselves.

use std::sync::Mutex;

use crate::dispatch::{answer, array, ask, driver};
use crate::faults::{self, lock};

const TYPE: u32 = 0x1000;
const GPU: u64 = 4;
const LARGEST_GROUP: u32 = 0x1004;
const LARGEST_GROUP_SHAPE: u32 = 0x1005;
const NAME: u32 = 0x102B;
const DRIVER_VERSION: u32 = 0x102D;
const EXTENSIONS: u32 = 0x1030;
const LARGEST_VARIABLE: u32 = 0x104D;
const SVM_CAPABILITIES: u32 = 0x1053;
const IL_VERSION: u32 = 0x105B;
const MOST_SUBGROUPS: u32 = 0x105C;
const SUBGROUP_SIZES: u32 = 0x4108;
const HOST_USM_CAPABILITIES: u32 = 0x4190;
const PRINTF_CALLBACK_ARM: usize = 0x40B0;

/// Parts of the names of the extensions that Panfrost lacks.
const NOT_ON_PANFROST: &[&str] =
    &["subgroup", "device_address", "fp64", "int64_base_atomics", "int64_extended_atomics"];

pub fn info(arguments @ [device, name, size, out, needed]: [usize; 5]) -> usize {
    let is_panfrost = faults::is_on("panfrost");
    if let Some(bytes) = limit_of_panfrost(name as u32).filter(|_| is_panfrost) {
        return answer(&bytes, [size, out, needed]);
    }
    let is_hidden = |extension: &str| {
        faults::names("no-extension", extension)
            || is_panfrost && NOT_ON_PANFROST.iter().any(|part| extension.contains(part))
    };
    let text = match name as u32 {
        // The real name stays in front, since the real driver still needs its own quirks.
        NAME if is_panfrost => Some(
            ask(|size, out, needed| driver::clGetDeviceInfo([device, name, size, out, needed]))
                + " as Mali-G52 (Panfrost)",
        ),
        NAME => faults::value("name"),
        DRIVER_VERSION => faults::value("driver"),
        IL_VERSION => faults::names("no-spirv", &ordinal(device).to_string()).then(String::new),
        EXTENSIONS => {
            let real = ask(|size, out, needed| driver::clGetDeviceInfo([device, name, size, out, needed]));
            let kept = real.split(' ').filter(|extension| !is_hidden(extension));
            Some(
                kept.map(str::to_owned).chain(faults::values("extension")).collect::<Vec<String>>().join(" "),
            )
        }
        SVM_CAPABILITIES if faults::is_on("coarse") || faults::is_on("no-system-svm") => {
            return answer(&1u64.to_ne_bytes(), [size, out, needed]);
        }
        SVM_CAPABILITIES if faults::is_on("no-svm") => return answer(&[0; 8], [size, out, needed]),
        HOST_USM_CAPABILITIES if faults::is_on("coarse") => return answer(&[0; 8], [size, out, needed]),
        LARGEST_VARIABLE if faults::is_on("no-variables") => return answer(&[0; 8], [size, out, needed]),
        TYPE if faults::is_on("coarse") => return answer(&GPU.to_ne_bytes(), [size, out, needed]),
        _ => None,
    };
    text.map_or_else(
        || driver::clGetDeviceInfo(arguments),
        |text| answer((text + "\0").as_bytes(), [size, out, needed]),
    )
}

fn limit_of_panfrost(query: u32) -> Option<Vec<u8>> {
    const GROUP: [u8; size_of::<usize>()] = 256usize.to_ne_bytes();
    Some(match query {
        LARGEST_GROUP => GROUP.to_vec(),
        LARGEST_GROUP_SHAPE => GROUP.repeat(3),
        SVM_CAPABILITIES => vec![0; 8],
        MOST_SUBGROUPS => vec![0; 4],
        SUBGROUP_SIZES => vec![0; size_of::<usize>()],
        _ => return None,
    })
}

fn ordinal(device: usize) -> usize {
    static SEEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let mut seen = lock(&SEEN);
    seen.iter().position(|&known| known == device).unwrap_or_else(|| {
        seen.push(device);
        seen.len() - 1
    })
}

/// Takes Arm's printf properties, which the real driver would refuse, and greets the callback.
pub fn create_context(mut arguments: [usize; 6]) -> usize {
    let [properties, .., user_data, _] = arguments;
    let has_more =
        |pair: usize| array::<usize>(properties, pair * 2 + 1).last().is_some_and(|&name| name != 0);
    let pairs = array::<[usize; 2]>(properties, (0..).take_while(|&pair| has_more(pair)).count());
    let (arm, mut others): (Vec<[usize; 2]>, Vec<[usize; 2]>) =
        pairs.iter().partition(|[name, _]| name & !1 == PRINTF_CALLBACK_ARM);
    if let Some(&[_, callback]) = arm.iter().find(|[name, _]| *name == PRINTF_CALLBACK_ARM) {
        const TEXT: &str = "through cl_arm_printf\n";
        // SAFETY: the extension gives the callback this signature.
        let callback =
            unsafe { std::mem::transmute::<usize, extern "C" fn(*const u8, usize, usize, usize)>(callback) };
        callback(TEXT.as_ptr(), TEXT.len(), 1, user_data);
        others.push([0, 0]);
        arguments[0] = others.as_ptr() as usize;
    }
    driver::clCreateContext(arguments)
}
