//! Building a plan: numbering the vertices, and giving each its place in the store.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::blanket::{Blanket, Factor};
use super::contraction::Contraction;
use super::joins::Joins;
use super::plan::{FAN_OUT, Kind, NONE, Plan, Vertex};
use super::vectors::Slot;
use crate::network::{Junction, Network, NodeId, Role, Step};

/// With more children than this, cached partial products are quicker.
const MOST_CHILDREN: usize = 64;

/// What is yet to become one vertex.
#[derive(Clone)]
enum Pending {
    /// A simple node if there is one of these, and otherwise a group.
    Siblings(Range<usize>),
    Step(usize),
}

/// The trees that hang from the roots, the hubs and the ports.
struct Trees {
    /// The roots, then the other tops, then the rest, with siblings together and heaviest first.
    order: Vec<NodeId>,
    roots: usize,
    /// Where each node's simple children lie in `order`, and how many nodes its tree has.
    children: Vec<Range<usize>>,
    weights: Vec<usize>,
}

impl Trees {
    fn new(network: &Network, junction: &Junction) -> Self {
        let mut is_top = vec![false; network.ids().len()];
        for step in &junction.steps {
            if let Role::Hub(node) | Role::Port(node) = step.role {
                is_top[node.index()] = true;
            }
        }
        let is_inner = |&id: &NodeId| junction.includes(id) && !is_top[id.index()];
        let is_root = |id: &NodeId| network[*id].parents.is_empty() && is_inner(id);
        let mut order: Vec<_> = network.ids().filter(is_root).collect();
        let (roots, mut children) = (order.len(), vec![0..0; is_top.len()]);
        order.extend(network.ids().filter(|id| is_top[id.index()]));
        for at in 0..network.ids().filter(|&id| junction.includes(id)).count() {
            let (node, start) = (order[at], order.len());
            order.extend(network.children(node).iter().filter(|child| is_inner(child)));
            children[node.index()] = start..order.len();
        }
        let mut weights = vec![1; children.len()];
        for at in (0..order.len()).rev() {
            let node = order[at];
            let below = &mut order[children[node.index()].clone()];
            below.sort_by_key(|child| Reverse(weights[child.index()]));
            weights[node.index()] +=
                below.iter().map(|child| weights[child.index()]).sum::<usize>();
        }
        Self { order, roots, children, weights }
    }
}

/// Divides siblings into at most [`FAN_OUT`] shares, which are full but for the last.
fn shares(siblings: Range<usize>, into: &mut Vec<Pending>) {
    let mut share = 1;
    while share * FAN_OUT < siblings.len() {
        share *= FAN_OUT;
    }
    let starts = siblings.clone().step_by(share);
    into.extend(starts.map(|start| Pending::Siblings(start..siblings.end.min(start + share))));
}

impl Plan {
    pub fn new(network: &Network) -> Self {
        Self::of_part(network, network.junction())
    }

    /// Lays out the nodes that a junction tree [includes](Junction::includes).
    pub fn of_part(network: &Network, junction: &Arc<Junction>) -> Self {
        let trees = Trees::new(network, junction);
        let mut step_weights = Vec::<usize>::new();
        for step in &junction.steps {
            step_weights.push(match step.role {
                Role::Hub(node) | Role::Port(node) => trees.weights[node.index()],
                Role::Join([first, second]) => step_weights[first] + step_weights[second],
                Role::Table(_) | Role::Link(..) => 1,
            });
        }
        let vertex_of = vec![[NONE; 2]; network.ids().len()];
        let mut plan = Self { junction: junction.clone(), vertex_of, ..Self::default() };
        let heavier_first = |step: &Step| {
            let Role::Join(mut pair) = step.role else { return None };
            pair.sort_by_key(|&child| Reverse(step_weights[child]));
            Some(pair)
        };
        let pairs: Vec<_> = junction.steps.iter().map(heavier_first).collect();
        plan.joins = Joins::new(network, junction, &pairs);
        let roots = (0..trees.roots).map(|at| Pending::Siblings(at..at + 1));
        let roots = roots.chain(junction.roots.iter().map(|&root| Pending::Step(root)));
        let (mut stack, mut below) =
            (Vec::from_iter(roots.rev().map(|root| (root, NONE, 0))), Vec::new());
        while let Some((pending, parent, rank)) = stack.pop() {
            let (kind, node, step) = match pending {
                Pending::Siblings(one) if one.len() == 1 => {
                    (Kind::Node, trees.order[one.start], NONE)
                }
                Pending::Siblings(several) => {
                    shares(several, &mut below);
                    (Kind::Group, plan.vertices[parent as usize].node, NONE)
                }
                Pending::Step(step) => match junction.steps[step].role {
                    Role::Hub(node) => (Kind::Hub, node, step as u32),
                    Role::Port(node) => (Kind::Node, node, step as u32),
                    Role::Table(node) | Role::Link(node, _) => (Kind::Table, node, step as u32),
                    Role::Join(_) => {
                        below.extend(pairs[step].into_iter().flatten().map(Pending::Step));
                        (Kind::Join, trees.order[0], step as u32)
                    }
                },
            };
            if matches!(kind, Kind::Node | Kind::Hub) {
                shares(trees.children[node.index()].clone(), &mut below);
            }
            let index = plan.vertices.len() as u32;
            let vertex = Vertex::new(&plan.vertices, kind, node, step, parent, rank, below.len());
            let vertex = plan.place(network, vertex);
            plan.vertices.push(vertex);
            stack.extend(
                below.drain(..).enumerate().rev().map(|(rank, child)| (child, index, rank as u8)),
            );
        }
        for index in (0..plan.vertices.len()).rev() {
            let Vertex { parent, end, can_exclude, .. } = plan.vertices[index];
            if let Some(parent) = plan.vertices.get_mut(parent as usize) {
                parent.end = parent.end.max(end);
                parent.can_exclude |= parent.kind == Kind::Group && can_exclude;
            }
        }
        plan.find_zones(network);
        // Where all nodes are watched, the messages are needed anyway, unless nearly all are observed.
        let watched = network
            .watched()
            .iter()
            .copied()
            .filter(|&node| network[node].label || !network.watches_all());
        let blanket = |node| Some((node, Blanket::new(network, &plan, node)?));
        plan.blankets =
            watched.chain(network.dwelling().map(|(root, _)| root)).filter_map(blanket).collect();
        plan
    }

    /// Reserves the vertex's slots. Those that are used together lie together.
    fn place(&mut self, network: &Network, mut vertex: Vertex) -> Vertex {
        let (junction, index) = (&*self.junction, self.vertices.len() as u32);
        let (step, width) = (vertex.step as usize, network[vertex.node].width());
        let edge = match vertex.kind {
            Kind::Node => network[vertex.node].rows(),
            Kind::Group | Kind::Hub => width,
            Kind::Table | Kind::Join => self.joins.len(junction, step),
        };
        let mut reserve = |len, count| Slot::reserve(&mut self.size, len, count);
        vertex.up = match self.vertices.get(vertex.parent as usize) {
            Some(above) if above.kind != Kind::Join => above.inputs.nth(vertex.rank.into()),
            _ => reserve(edge, 1),
        };
        vertex.inputs =
            reserve(width, if vertex.kind == Kind::Join { 0 } else { vertex.children.into() });
        vertex.table = if vertex.kind == Kind::Node { reserve(edge * width, 1) } else { vertex.up };
        vertex.down = reserve(edge, if vertex.kind == Kind::Hub { 2 } else { 1 });
        let has_own = matches!(vertex.kind, Kind::Node | Kind::Table);
        vertex.pi = if has_own { reserve(width, 2) } else { vertex.down };
        vertex.can_exclude = vertex.kind == Kind::Node && network[vertex.node].has_zero;

        vertex.is_plain_leaf = vertex.kind == Kind::Node
            && vertex.children == 0
            && vertex.grain() == 0
            && self
                .vertices
                .get(vertex.parent as usize)
                .is_some_and(|above| above.kind != Kind::Join);
        self.longest = self.longest.max(vertex.table.len()).max(width);
        let contraction = self.joins.contractions.get(step).and_then(Option::as_ref);
        let scratch = contraction.map_or(edge.max(width), Contraction::room);
        self.scratch = self.scratch.max(scratch);
        let of_node = &mut self.vertex_of[vertex.node.index()];
        match (vertex.kind, junction.steps.get(step).map(|step| step.role)) {
            (Kind::Node, _) => *of_node = [index; 2],
            (Kind::Hub, _) => of_node[0] = index,
            (_, Some(Role::Table(_))) => of_node[1] = index,
            (_, Some(Role::Link(node, cause))) => {
                let noisy = network[node].noisy().expect("only a noisy node has links");
                self.links.push((vertex.table, noisy.link(cause)));
                if cause + 1 == noisy.effects.len() {
                    of_node[1] = index;
                }
            }
            _ => {}
        }
        vertex
    }

    /// A zone in a tree is named by its top. All the zones that touch one junction tree are one,
    /// named by a node that a watched belief needs the messages of anyway.
    fn find_zones(&mut self, network: &Network) {
        if !network.ids().any(|node| network[node].has_zero) {
            return;
        }
        let mut root_of = Vec::<usize>::new();
        for (index, vertex) in self.vertices.iter().enumerate() {
            root_of.push(root_of.get(vertex.parent as usize).copied().unwrap_or(index));
        }
        let is_core = |node| self.vertices[self.vertex(node)].kind == Kind::Hub;
        let mut anchors = vec![None; self.vertices.len()];
        for node in network.watched().iter().copied().chain(self.tour()) {
            let root = root_of[self.vertex(node)];
            if self.vertices[root].kind == Kind::Join && anchors[root].is_none() {
                let mut line = std::iter::successors(Some(node), |&node| {
                    network[node].parents.first().copied()
                });
                anchors[root] = line.find(|&node| is_core(node));
            }
        }
        let mut zones = vec![None; network.ids().len()];
        let has_zero = |&node: &NodeId| network[node].has_zero && self.covers(node);
        for node in network.parents_first().into_iter().filter(has_zero) {
            let above = network[node].parents.first().copied().unwrap_or(node);
            let own =
                if is_core(above) { anchors[root_of[self.vertex(above)]] } else { Some(above) };
            let zone = zones[above.index()].or(own);
            let family = network[node].parents.iter().chain([&node]);
            family.for_each(|member| zones[member.index()] = zone);
        }
        self.zones = zones;
    }
}

impl Blanket {
    /// `None` unless the node is in the core, and it and its children have tables.
    pub fn new(network: &Network, plan: &Plan, node: NodeId) -> Option<Self> {
        let children = network.children(node).iter().copied().filter(|&child| plan.covers(child));
        let is_core = plan.covers(node) && plan.vertices[plan.vertex(node)].kind == Kind::Hub;
        if !is_core || children.clone().count() > MOST_CHILDREN {
            return None;
        }
        let factor = |owner: NodeId| {
            let is_leaf = network.children(owner).is_empty();
            let mut factor = Factor {
                table: plan.vertices[plan.table_vertex(owner)].table,
                stride: 0,
                others: SmallVec::new(),
                leaf: is_leaf.then(|| plan.vertex(owner) as u32),
            };
            let mut stride = 1;
            for &member in network[owner].parents.iter().chain([&owner]).rev() {
                match member == node {
                    true => factor.stride = stride,
                    false => factor.others.push((plan.vertex(member) as u32, stride as u32)),
                }
                stride *= network[member].width();
            }
            factor
        };
        let owners = std::iter::once(node).chain(children);
        let factors = owners.map(|owner| network[owner].noisy().is_none().then(|| factor(owner)));
        factors.collect::<Option<_>>().map(Self)
    }
}
