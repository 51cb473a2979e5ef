import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;
import java.util.function.LongConsumer;

/**
 * The JDK's side of the executor and timer suites; each workload mirrors its Rust namesake.
 *
 * <p>It prints its version, then answers each line of input with one line. "sample REQUEST" sets
 * the workload up if it is new, runs it once and gives its figures, times in nanoseconds.
 * "close REQUEST" ends its pool. A failed check ends the process.
 */
public class Peer {
    static final long MILLISECOND = 1_000_000, HOUR = 3_600_000 * MILLISECOND;

    /** A way to take a sample, and the pool that it keeps, if any. */
    record Workload(ExecutorService pool, Callable<String> sample) {}

    public static void main(String[] args) throws Exception {
        var open = new HashMap<String, Workload>();
        var input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println(System.getProperty("java.version"));
        for (String line; (line = input.readLine()) != null; ) {
            String[] parts = line.split(" ", 2);
            if (parts[0].equals("sample")) {
                System.out.println(open.computeIfAbsent(parts[1], Peer::start).sample().call());
            } else {
                var pool = open.remove(parts[1]).pool();
                if (pool != null) close(pool);
                System.out.println("closed");
            }
        }
    }

    static Workload start(String request) {
        var in = new Scanner(request);
        return switch (in.next()) {
            case "tiny" -> tiny(in.next(), in.nextInt(), in.nextInt(), in.nextInt());
            case "cached" -> cached(in.nextInt(), in.nextInt());
            case "busy" -> busy(in.nextInt(), in.nextInt(), in.nextLong());
            case "submit" -> submit(in.nextInt(), in.nextInt());
            case "lateness" -> lateness(in.nextInt());
            case "replace" -> replace(in.nextInt(), in.next(), in.nextInt(), in.nextInt(), in.nextInt());
            case "fire" -> fire(in.nextInt(), in.next(), in.nextInt());
            default -> throw new IllegalArgumentException(request);
        };
    }

    static Workload tiny(String kind, int threads, int producers, int tasks) {
        String[] parts = kind.split(":");
        BlockingQueue<Runnable> queue = switch (parts[0]) {
            case "fixed" -> new LinkedBlockingQueue<>();
            case "array" -> new ArrayBlockingQueue<>(Integer.parseInt(parts[1]));
            case "linked" -> new LinkedBlockingQueue<>(Integer.parseInt(parts[1]));
            case "priority" -> new PriorityBlockingQueue<>();
            default -> throw new IllegalArgumentException(kind);
        };
        var tally = new Tally();
        RejectedExecutionHandler block = (task, full) -> unchecked(() -> queue.put(task));
        var pool = new ThreadPoolExecutor(threads, threads, 0, TimeUnit.SECONDS, queue, tally, block);
        return new Workload(pool, () -> "" + flood(tally, producers, tasks, id -> pool.execute(new Tiny(id))));
    }

    static Workload cached(int producers, int tasks) {
        return new Workload(null, () -> {
            var tally = new Tally();
            var pool = (ThreadPoolExecutor) Executors.newCachedThreadPool(tally);
            double time = flood(tally, producers, tasks, id -> pool.execute(new Tiny(id)));
            close(pool);
            return time + " " + pool.getLargestPoolSize();
        });
    }

    static Workload busy(int threads, int tasks, long steps) {
        var tally = new Tally();
        var pool = Executors.newFixedThreadPool(threads, tally);
        return new Workload(pool, () -> "" + flood(tally, 1, tasks, id -> pool.execute(() -> {
            long state = id | 1L << 63;
            for (long step = 0; step < steps; step++) {
                state ^= state << 13;
                state ^= state >>> 7;
                state ^= state << 17;
            }
            check(state != 0, "the state is never zero");
            Tally.record(id);
        })));
    }

    static Workload submit(int threads, int atOnce) {
        var pool = Executors.newFixedThreadPool(threads, new Tally());
        var handles = new ArrayList<Future<Integer>>(atOnce);
        return new Workload(pool, () -> {
            long start = System.nanoTime(), tasks = 0;
            for (; System.nanoTime() - start < 15 * MILLISECOND; tasks += atOnce) {
                for (int index = 0; index < atOnce; index++) {
                    int id = index;
                    handles.add(pool.submit(() -> id));
                }
                for (int id = 0; id < atOnce; id++) check(handles.get(id).get() == id, "wrong value");
                handles.clear();
            }
            return "" + (double) (System.nanoTime() - start) / tasks;
        });
    }

    static Workload lateness(int threads) {
        var tally = new Tally();
        var pool = scheduler(threads, tally);
        // The real run has too few timers to get the JIT going.
        lateness(pool, tally, 30_000, MILLISECOND / 50);
        return new Workload(pool, () -> lateness(pool, tally, 1000, MILLISECOND));
    }

    static String lateness(ScheduledExecutorService pool, Tally tally, int timers, long gap) {
        long[] late = new long[timers];
        tally.start();
        long first = System.nanoTime() + 20 * MILLISECOND;
        for (int index = 0; index < timers; index++) {
            int id = index;
            long due = first + id * gap;
            pool.schedule(() -> {
                late[id] = System.nanoTime() - due;
                Tally.record(id);
            }, due - System.nanoTime(), TimeUnit.NANOSECONDS);
        }
        LockSupport.parkNanos(first + timers * gap - System.nanoTime());
        tally.await(timers);
        Arrays.sort(late);
        check(late[0] >= 0, "a timer was early");
        return late[timers / 2] + " " + late[timers * 99 / 100];
    }

    static Workload replace(int threads, String delays, int pending, int callers, int perSample) {
        var pool = scheduler(threads, new Tally());
        boolean random = delays.equals("random");
        Runnable never = () -> check(false, "a timer fired");
        var timers = new ArrayList<ArrayDeque<Future<?>>>();
        for (int caller = 0; caller < callers; caller++) timers.add(new ArrayDeque<>());
        for (int index = 0; index < pending; index++) {
            timers.get(index % callers).add(pool.schedule(never, delay(HOUR, random), TimeUnit.NANOSECONDS));
        }
        return new Workload(pool, () -> {
            long start = System.nanoTime();
            inParallel(callers, caller -> {
                var own = timers.get(caller);
                for (int index = 0; index < perSample / callers; index++) {
                    check(own.remove().cancel(false), "a timer could not be cancelled");
                    own.add(pool.schedule(never, delay(HOUR, random), TimeUnit.NANOSECONDS));
                }
            });
            return "" + (double) (System.nanoTime() - start) / perSample;
        });
    }

    static Workload fire(int threads, String delays, int timers) {
        var tally = new Tally();
        var pool = scheduler(threads, tally);
        boolean random = delays.equals("random");
        return new Workload(pool, () -> {
            var blockade = new Phaser(threads + 1);
            for (int thread = 0; thread < threads; thread++) {
                pool.execute(() -> {
                    blockade.arriveAndAwaitAdvance();
                    blockade.arriveAndAwaitAdvance();
                });
            }
            blockade.arriveAndAwaitAdvance();
            for (int id = 0; id < timers; id++) {
                pool.schedule(new Tiny(id), delay(100 * MILLISECOND, random), TimeUnit.NANOSECONDS);
            }
            Thread.sleep(200);
            tally.start();
            blockade.arrive();
            return "" + tally.await(timers);
        });
    }

    static ScheduledThreadPoolExecutor scheduler(int threads, Tally tally) {
        var pool = new ScheduledThreadPoolExecutor(threads, tally);
        pool.setRemoveOnCancelPolicy(true);
        return pool;
    }

    static long delay(long base, boolean random) {
        return random ? base + ThreadLocalRandom.current().nextLong(base) : base;
    }

    /** Passes each task's number to execute, and returns the time per task until all have run. */
    static double flood(Tally tally, int producers, long tasks, LongConsumer execute) {
        tally.start();
        inParallel(producers, index -> {
            long end = tasks * (index + 1) / producers;
            for (long id = tasks * index / producers; id < end; id++) execute.accept(id);
        });
        return tally.await(tasks);
    }

    static void inParallel(int count, IntConsumer body) {
        var threads = new ArrayList<Thread>();
        for (int index = 1; index < count; index++) {
            int own = index;
            threads.add(new Thread(() -> body.accept(own)));
        }
        threads.forEach(Thread::start);
        body.accept(0);
        threads.forEach(thread -> unchecked(thread::join));
    }

    static void close(ExecutorService pool) throws InterruptedException {
        pool.shutdownNow();
        check(pool.awaitTermination(1, TimeUnit.MINUTES), "a pool did not end");
    }

    static void check(boolean holds, String otherwise) {
        if (holds) return;
        new AssertionError(otherwise).printStackTrace();
        System.exit(1);
    }

    interface Blocking {
        void run() throws InterruptedException;
    }

    static void unchecked(Blocking call) {
        try {
            call.run();
        } catch (InterruptedException unexpected) {
            throw new IllegalStateException(unexpected);
        }
    }

    /** A task that only counts itself. It has one of eight priorities; among equals, age decides. */
    record Tiny(long id) implements Runnable, Comparable<Tiny> {
        public void run() {
            Tally.record(id);
        }

        public int compareTo(Tiny other) {
            int order = Long.compare(other.id % 8, id % 8);
            return order != 0 ? order : Long.compare(id, other.id);
        }
    }

    /** Makes a pool's threads, each of which counts its own tasks, and adds up their counts. */
    static final class Tally implements ThreadFactory {
        /** Padded, since the collector may move two threads' counts next to each other. */
        static final class Count extends AtomicLong {
            long idSum, pad1, pad2, pad3, pad4, pad5, pad6, pad7, pad8;
        }

        static final class Worker extends Thread {
            final Count count = new Count();

            Worker(Runnable body) {
                super(body);
                setDaemon(true);
            }
        }

        final Queue<Count> counts = new ConcurrentLinkedQueue<>();
        long start;

        public Thread newThread(Runnable body) {
            var worker = new Worker(body);
            counts.add(worker.count);
            return worker;
        }

        static void record(long id) {
            var count = ((Worker) Thread.currentThread()).count;
            count.idSum += id;
            count.setRelease(count.getPlain() + 1);
        }

        void start() {
            for (var count : counts) {
                count.idSum = 0;
                count.set(0);
            }
            start = System.nanoTime();
        }

        /** Waits for the tasks, and returns the time per task since the start. */
        double await(long expected) {
            while (true) {
                long tasks = 0, idSum = 0;
                for (var count : counts) {
                    tasks += count.getAcquire();
                    idSum += count.idSum;
                }
                long elapsed = System.nanoTime() - start;
                if (tasks >= expected) {
                    check(tasks == expected && idSum == tasks * (tasks - 1) / 2, "the wrong tasks ran");
                    return (double) elapsed / tasks;
                }
                check(elapsed < 60_000 * MILLISECOND, "tasks were lost");
                LockSupport.parkNanos(Math.max(elapsed / 200, 50_000));
            }
        }
    }
}
