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
    let outer = search.member.clone();
    for member in archive.members() {
        let member = member.map_err(broken)?;
        let (offset, size) = member.file_range();
        search.member = format!("{outer}({})", String::from_utf8_lossy(member.name()));
        search.number = 0;
        match file.part(offset, size).and_then(|inner| search.file(inner, depth)) {
            Ok(()) | Err(Problem::Foreign(_)) => {}
            Err(problem) => search.report_at(search.member.clone(), Err(problem)),
        }
        search.member.clone_from(&outer);
    }
    Ok(())
}
