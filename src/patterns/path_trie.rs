//! Maps paths to values, so that one pass finds a path and all the directories above it.

use std::collections::HashMap;

#[derive(Default)]
struct Node<T> {
    /// The number of each child's node, by the child's name.
    children: HashMap<Box<[u8]>, usize>,
    value: T,
}

/// A trie of path parts, whose first node is the root. The directories above an inserted path hold the default value.
pub(crate) struct PathTrie<T>(Vec<Node<T>>);

impl<T: Default> Default for PathTrie<T> {
    fn default() -> Self {
        Self(vec![Node::default()])
    }
}

impl<T: Default> PathTrie<T> {
    pub fn is_empty(&self) -> bool {
        self.0.len() == 1
    }

    /// The value of the path, which is inserted if it is new.
    pub fn entry(&mut self, path: &[u8]) -> &mut T {
        let mut node = 0;
        for name in path.split(|&byte| byte == b'/') {
            let unused = self.0.len();
            node = *self.0[node].children.entry(name.into()).or_insert(unused);
            if node == unused {
                self.0.push(Node::default());
            }
        }
        &mut self.0[node].value
    }

    /// The values of the directories above the path, outermost first, and then its own, as far as the trie has them.
    pub fn along(&self, path: &[u8]) -> impl Iterator<Item = &T> {
        let mut node = &self.0[0];
        path.split(|&byte| byte == b'/').map_while(move |name| {
            node = &self.0[*node.children.get(name)?];
            Some(&node.value)
        })
    }
}
