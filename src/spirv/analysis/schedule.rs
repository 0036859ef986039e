//! Orders the points at which the threads of a kernel stop, so that a warp meets as it does on a GPU.
//!
//! If the threads of a warp stop at different points, those at the earliest go first, since they
//! may yet come to the later ones. Within a loop that is true only in one iteration. So where
//! threads can get round a loop without each other, its back edges become a point too, the loop's last.

use petgraph::Direction::Incoming;
use petgraph::algo::kosaraju_scc;

use super::flow::{Graph, reached};
use super::meetings::Meeting;
use crate::spirv::ir::{Result, refuse};
use crate::spirv::{HashMap, HashSet};

const DEEPEST_NESTING: usize = 64;

pub enum Stop {
    /// At the end of this block.
    Point(usize),
    /// On the way from one of the `latches` to the loop's first block.
    BackEdges { header: usize, latches: Vec<usize> },
}

/// `points` are the blocks that end in a barrier or a warp function. The result has all but the barriers.
pub fn stops_in_order(graph: &Graph, points: &HashMap<usize, Meeting>) -> Result<Vec<Stop>> {
    let mut stops: Vec<Stop> = Vec::new();
    add_stops(graph, points, 0, &mut stops)?;
    Ok(stops)
}

fn add_stops(
    graph: &Graph,
    points: &HashMap<usize, Meeting>,
    depth: usize,
    stops: &mut Vec<Stop>,
) -> Result<()> {
    if depth > DEEPEST_NESTING {
        return refuse(format!("its loops are nested more than {DEEPEST_NESTING} deep"));
    }
    // Each component is a loop or a single block. The last to run comes first.
    for component in kosaraju_scc(graph).into_iter().rev() {
        if !component.iter().any(|block| points.contains_key(block)) {
            continue;
        }
        if let [block] = component[..] {
            stops.extend((points[&block] == Meeting::Warp).then_some(Stop::Point(block)));
            continue;
        }
        let inside: HashSet<usize> = component.iter().copied().collect();
        let is_entered =
            |block: &usize| graph.neighbors_directed(*block, Incoming).any(|from| !inside.contains(&from));
        let header = component.iter().copied().filter(is_entered).min().unwrap_or(component[0]);
        let latches: Vec<usize> =
            graph.neighbors_directed(header, Incoming).filter(|from| inside.contains(from)).collect();
        let edges = component.iter().flat_map(|&from| graph.neighbors(from).map(move |to| (from, to)));
        let body = Graph::from_edges(edges.filter(|(_, to)| inside.contains(to) && *to != header));

        let start = stops.len();
        add_stops(&body, points, depth + 1, stops)?;
        let can_get_round = |is_closed: &dyn Fn(usize) -> bool| {
            let open = reached(&body, [header], is_closed);
            latches.iter().any(|latch| open.contains(latch))
        };
        let may_be_missed = |stop: &Stop| match *stop {
            Stop::Point(point) => {
                can_get_round(&|block| block == point)
                    || reached(&body, body.neighbors(point), |_| false).contains(&point)
            }
            Stop::BackEdges { .. } => true,
        };
        let has_warps = component.iter().any(|block| points.get(block) == Some(&Meeting::Warp));
        // A cycle without a stop would be entered in its middle, which few compilers handle well.
        if can_get_round(&|block| points.contains_key(&block))
            || has_warps && stops[start..].iter().any(may_be_missed)
        {
            stops.push(Stop::BackEdges { header, latches });
        }
    }
    Ok(())
}
