mod generated;

use crate::lang;
use crate::pipeline::Pipeline;

fn pipeline(source: &str) -> Pipeline {
    lang::parse(source).unwrap_or_else(|fault| panic!("{}", fault.render("test.lw", source))).pipeline
}
