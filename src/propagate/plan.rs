//! The tree that messages travel on, compiled once and shared by every key.
//!
//! In a tree each node is a vertex. A node with many children gets *groups* between it and them:
//! vertices with no table, which hold partial products, so that one child's change costs O(log n).
//! Where there are several parents, the steps of the network's junction tree are vertices too, and
//! such trees hang from its leaves.
//!
//! Vertices are numbered depth first, heaviest child first. A subtree is then one range of
//! numbers, and the path from a root to any vertex is O(log n) ranges, called *runs*.

use std::sync::Arc;

use foldhash::HashMap;

use super::blanket::Blanket;
use super::joins::Joins;
use super::vectors::Slot;
use crate::network::{Junction, NodeId, Role};

/// The most children that a vertex has. One bit for each must fit a `u8`.
pub(super) const FAN_OUT: usize = 8;

/// Stands for no vertex.
pub(super) const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A node with its evidence and its table. Its edge is over its parents.
    Node,
    Group,
    /// A core node's evidence. Its edge is over that node.
    Hub,
    /// A core node's table, which is itself the message that goes up.
    Table,
    Join,
}

#[derive(Clone, Debug)]
pub(super) struct Vertex {
    pub kind: Kind,
    /// The node that this is or belongs to, unless it is a join.
    pub node: NodeId,
    /// Its step of the junction tree, if it is one.
    pub step: u32,
    pub parent: u32,
    /// The vertex that receives this one's λ: the nearest ancestor that is no group.
    pub receiver: u32,
    /// The first vertex of this one's run.
    pub head: u32,
    /// One past the last vertex of its subtree.
    pub end: u32,
    /// Its position among its parent's children.
    pub rank: u8,
    pub children: u8,
    /// How far it is from its root, modulo 256.
    depth: u8,
    /// Whether its λ message can rule out a state of the receiver.
    pub can_exclude: bool,
    /// It is a node with no children, whose λ message goes to no join and is not rounded.
    pub is_plain_leaf: bool,
    pub up: Slot,
    pub down: Slot,
    /// The first child's λ message. The others follow it.
    pub inputs: Slot,
    pub table: Slot,
    pub pi: Slot,
}

impl Vertex {
    /// The vertex that comes next after `earlier`, with no slots yet.
    pub fn new(
        earlier: &[Self],
        kind: Kind,
        node: NodeId,
        step: u32,
        parent: u32,
        rank: u8,
        children: usize,
    ) -> Self {
        let (index, above, none) =
            (earlier.len() as u32, earlier.get(parent as usize), Slot::default());
        Self {
            kind,
            node,
            step,
            parent,
            receiver: above
                .filter(|above| above.kind == Kind::Group)
                .map_or(parent, |group| group.receiver),
            head: above.filter(|_| rank == 0).map_or(index, |above| above.head),
            end: index + 1,
            rank,
            children: children as u8,
            depth: above.map_or(0, |above| above.depth.wrapping_add(1)),
            can_exclude: false,
            is_plain_leaf: false,
            up: none,
            down: none,
            inputs: none,
            table: none,
            pi: none,
        }
    }

    /// Virtual evidence lies just after π.
    #[inline]
    pub fn likelihood(&self) -> Slot {
        self.pi.nth(1)
    }

    /// How many of its last bits each of this vertex's numbers gives up.
    ///
    /// Rounding can carry a difference in the last bit along a chain of like tables for ever, and
    /// then no message comes out unchanged. So every 32nd level rounds a little more coarsely,
    /// which costs about what 32 levels of arithmetic do: under 6e-14. Two grains take turns, so
    /// that no pair of values straddles every boundary.
    #[inline]
    pub fn grain(&self) -> u8 {
        if self.depth % 32 == 31 { 8 + self.depth / 32 % 2 } else { 0 }
    }

    /// One bit for each child.
    #[inline]
    pub fn all_children(&self) -> u8 {
        ((1u16 << self.children) - 1) as u8
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub(super) junction: Arc<Junction>,
    pub(super) vertices: Vec<Vertex>,
    /// For each node, the vertex that has its evidence, and the one that has its table.
    pub(super) vertex_of: Vec<[u32; 2]>,
    pub(super) zones: Vec<Option<NodeId>>,
    pub(super) joins: Joins,
    /// By node, for some of those that are watched or dwell.
    pub(super) blankets: HashMap<NodeId, Blanket>,
    /// The tables of noisy nodes' links, which no row of the network holds.
    pub(super) links: Vec<(Slot, Vec<f64>)>,
    /// How many numbers a propagator stores, and the most that one result and its working take.
    pub(super) size: usize,
    pub(super) longest: usize,
    pub(super) scratch: usize,
}

impl Plan {
    /// Whether a node is laid out. Only such a node can be given a finding, or asked about.
    #[inline]
    pub fn covers(&self, node: NodeId) -> bool {
        self.junction.includes(node)
    }

    #[inline]
    pub(super) fn vertex(&self, node: NodeId) -> usize {
        self.vertex_of[node.index()][0] as usize
    }

    #[inline]
    pub(super) fn table_vertex(&self, node: NodeId) -> usize {
        self.vertex_of[node.index()][1] as usize
    }

    /// The nodes that tables with zeros tie together form a zone, named by one of its nodes.
    /// Readings can contradict each other only within a zone, and a node in none can take any.
    #[inline]
    pub fn zone(&self, node: NodeId) -> Option<NodeId> {
        self.zones.get(node.index()).copied().flatten()
    }

    #[inline]
    pub fn has_zones(&self) -> bool {
        !self.zones.is_empty()
    }

    /// The nodes in an order in which asking about each in turn passes each edge only twice.
    pub fn tour(&self) -> impl Iterator<Item = NodeId> {
        nodes_of(&self.vertices)
    }

    /// The stretch of that order which lies within `reach` vertices of a node.
    pub fn around(&self, node: NodeId, reach: usize) -> impl Iterator<Item = NodeId> {
        let at = self.vertex(node);
        nodes_of(&self.vertices[at.saturating_sub(reach)..self.vertices.len().min(at + reach + 1)])
    }

    /// Puts some nodes in the order of the [tour](Self::tour).
    pub fn sort(&self, nodes: &mut [NodeId]) {
        nodes.sort_unstable_by_key(|&node| self.vertex(node));
    }

    pub fn bytes(&self) -> usize {
        (self.size + self.longest + self.scratch) * 8 + self.vertices.len() * 32
    }

    /// For the edge above a vertex: the nodes at its lower end, those at its upper end, and those
    /// that its messages are over.
    pub fn edge(&self, edge: Edge) -> [Vec<NodeId>; 3] {
        let (junction, lower) = (&self.junction, &self.vertices[edge.0 as usize]);
        let upper = &self.vertices[lower.receiver as usize];
        let scope = |step: usize| &junction.steps[step].scope[..];
        let cluster = |vertex: &Vertex| match junction
            .steps
            .get(vertex.step as usize)
            .map(|step| step.role)
        {
            Some(Role::Join(pair)) => junction.nodes(&pair.map(scope).concat()),
            Some(Role::Table(_) | Role::Link(..)) => junction.nodes(scope(vertex.step as usize)),
            _ => vec![vertex.node],
        };
        let over = match lower.step {
            NONE => vec![upper.node],
            step => scope(step as usize)
                .iter()
                .map(|&variable| junction.variables[variable].node)
                .collect(),
        };
        [cluster(lower), cluster(upper), over]
    }
}

fn nodes_of(vertices: &[Vertex]) -> impl Iterator<Item = NodeId> {
    let has_evidence = |vertex: &&Vertex| matches!(vertex.kind, Kind::Node | Kind::Hub);
    vertices.iter().filter(has_evidence).map(|vertex| vertex.node)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge(pub(super) u32);
