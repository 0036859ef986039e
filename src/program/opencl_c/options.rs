//! Reads from build options what they mean for the preprocessor.

use std::path::PathBuf;

use super::Doubt;

/// Options that name no file.
const HARMLESS: &[&str] = &[
    "-w",
    "-g",
    "-g0",
    "-gline-tables-only",
    "-O0",
    "-O1",
    "-O2",
    "-O3",
    "-Os",
    "-vc-codegen",
    "-disable-finalizer-msg",
];
/// How others start that name none.
const HARMLESS_STARTS: &[&str] = &["-cl-", "-W", "-ze-", "-spir-std="];

#[derive(Default)]
pub struct Options<'a> {
    /// Each as it is written, and without its quotes.
    pub folders: Vec<PathBuf>,
    /// What would follow `#define`, for each way in which a driver may read the quotes.
    pub definitions: Vec<String>,
    /// All the words, with `-I` alone in place of each folder.
    pub without_folders: Vec<&'a str>,
}

impl<'a> Options<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Doubt> {
        let (mut options, mut words) = (Self::default(), words(text)?.into_iter());
        while let Some(word) = words.next() {
            let Some((flag @ ("-I" | "-D" | "-U"), joined)) = word.split_at_checked(2) else {
                if word == "-x" && words.as_slice().first() == Some(&"spir") {
                    options.without_folders.extend([word].into_iter().chain(words.next()));
                    continue;
                }
                if !is_harmless(word) {
                    return Err("an option may name a file");
                }
                options.without_folders.push(word);
                continue;
            };
            let value = if joined.is_empty() { words.next().unwrap_or_default() } else { joined };
            if joined.is_empty() && value.starts_with(['-', '@']) {
                return Err("an option lacks its value, and drivers differ over the next word");
            }
            options.without_folders.push(flag);
            if flag == "-I" {
                if value.contains(['\\', '\'']) || value.starts_with(['=', '$']) {
                    return Err("drivers read the name of a folder differently");
                }
                options.folders.extend([value, &value.replace('"', "")].map(PathBuf::from));
                continue;
            }
            options.without_folders.push(value);
            let definition =
                if value.contains('=') { value.replacen('=', " ", 1) } else { format!("{value} 1") };
            options.definitions.extend([
                definition.replace(['"', '\''], ""),
                definition.replace("\\\"", "\0").replace(['"', '\''], "").replace('\0', "\""),
                definition.replace('\'', ""),
                definition,
            ]);
        }
        Ok(options)
    }
}

/// The options, with `root` put before each absolute path after `-I`.
pub fn with_folders_under(options: &str, root: &str) -> Result<String, Doubt> {
    Options::parse(options)?;
    if root.is_empty() {
        return Ok(options.to_owned());
    }
    if root.contains([' ', '\t', '"']) {
        return Err("the temporary folder's path has a space or a quote; set TMPDIR to another");
    }
    let (mut moved, mut follows_flag) = (Vec::<String>::new(), false);
    for word in words(options)? {
        let folder = if follows_flag { Some(word) } else { word.strip_prefix("-I") };
        let is_absolute = folder.is_some_and(|folder| folder.trim_start_matches('"').starts_with('/'));
        moved.push(if is_absolute { word.replacen('/', &format!("{root}/"), 1) } else { word.to_owned() });
        follows_flag = word == "-I";
    }
    Ok(moved.join(" "))
}

fn is_harmless(option: &str) -> bool {
    let starts_so = HARMLESS_STARTS.iter().any(|start| option.starts_with(start));
    HARMLESS.contains(&option) || (starts_so && !option.starts_with("-Wp,"))
}

/// Splits at spaces that are not between double quotes.
fn words(options: &str) -> Result<Vec<&str>, Doubt> {
    let mut is_quoted = false;
    let splits = |letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    };
    let words: Vec<&str> = options.split(splits).filter(|word| !word.is_empty()).collect();
    // A driver that reads the quotes another way would take these for words of their own.
    let mut hidden = words.iter().flat_map(|word| word.split_whitespace().skip(1));
    let has_other_quoting = options.contains(['\\', '\'']);
    if hidden.any(|word| has_other_quoting || (word.starts_with(['-', '@']) && word != "-")) {
        return Err("drivers read the quotes in its options differently");
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_that_may_read_a_file_are_a_doubt() {
        for options in [
            "-include x.h",
            "-isystem x",
            "@file",
            "-x c++",
            "-Wp,-Ix",
            "-I a\\ b",
            "-I=x",
            "-I -cl-denorms-are-zero",
            "-working-directory=x",
            "-DINCH=\\\" -I x",
            "-DA=\"1 -Ix -DB=2\"",
        ] {
            assert!(Options::parse(options).is_err(), "{options}");
        }
        assert!(Options::parse("-w -O2 -DA=\"a - b\" -cl-mad-enable").is_ok());
        assert!(Options::parse("-x spir -spir-std=1.2 -ze-opt-large-register-file").is_ok());
        assert!(
            Options::parse("-DNAME=\\\"text\\\" -I x")
                .unwrap()
                .definitions
                .contains(&"NAME \"text\"".to_owned())
        );
    }
}
