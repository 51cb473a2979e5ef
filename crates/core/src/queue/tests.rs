use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::TaskQueue;
use crate::Task;

fn id(task: Task) -> u32 {
    task.name().unwrap().parse().unwrap()
}

#[test]
fn order_and_length_match_a_sorted_set() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (spread, pushes) = (random.i32(1..20), random.u32(5..9));
        let queue = TaskQueue::new((), None);
        let mut model = BTreeSet::new();
        for next in 0..3000_u32 {
            match random.u32(0..10) {
                roll if roll < pushes => {
                    let priority = random.i32(0..spread) - spread / 2;
                    let name = Some(next.to_string().into());
                    let task = Task::new(|| ()).annotate(|notes| notes.name = name);
                    queue.inbox().push(task, priority);
                    model.insert((Reverse(priority), next));
                }
                9 => {
                    let lowest = model.last().map(|&(priority, _)| priority);
                    let oldest = model.iter().copied().find(|entry| Some(entry.0) == lowest);
                    oldest.inspect(|entry| assert!(model.remove(entry)));
                    let evicted = queue.lock().pop_least_urgent(i32::MAX);
                    assert_eq!(evicted.map(id), oldest.map(|entry| entry.1), "seed {seed}");
                }
                _ => assert_eq!(
                    queue.pop_ready().or_else(|| queue.lock().pop()).map(id),
                    model.pop_first().map(|entry| entry.1)
                ),
            }
            assert_eq!(queue.inbox().len(), model.len());
            assert_eq!(queue.looks_empty(), model.is_empty());
        }
        let rest: Vec<_> = queue.lock().drain().into_iter().map(id).collect();
        assert_eq!(
            rest,
            model.iter().map(|entry| entry.1).collect::<Vec<_>>(),
            "seed {seed}"
        );
    }
}
