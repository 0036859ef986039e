//! Static libraries.

use object::ReadCache;
use object::read::archive::ArchiveFile;

use super::window::Window;
use super::{Problem, Result, Search, damaged};

pub(super) fn search(search: &mut Search<'_>, file: Window<'_>, depth: usize) -> Result<()> {
    let broken = |error: object::Error| damaged(format!("the archive cannot be read ({error})"));
    let data = ReadCache::new(file.reader());
    let archive = ArchiveFile::parse(&data).map_err(broken)?;
    if archive.is_thin() {
        return Err(Problem::Foreign(
            "this is a thin archive, which only names its members; give those instead",
        ));
    }
    for member in archive.members() {
        let member = member.map_err(broken)?;
        let (offset, size) = member.file_range();
        let name = format!("({})", String::from_utf8_lossy(member.name()));
        search.member(&name, |search| search.file(file.part(offset, size)?, depth));
    }
    Ok(())
}
