// Curator's InterProcessMutex under the workloads of src/cli/bench, step for step, with a thread for each task. It reads
// an order as one line of name=value fields between tabs, and answers with one line of JSON. See Order in catalog.ts.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryNTimes;

public class CuratorWorker {
  public static void main(String[] args) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    System.out.println("{\"version\":\"" + args[0] + "\"}");
    Job job = null;
    for (String line; (line = input.readLine()) != null; ) {
      Map<String, String> order = new HashMap<>();
      for (String field : line.split("\t")) order.put(field.split("=", 2)[0], field.split("=", 2)[1]);
      String answer = "{}";
      try {
        if (order.get("step").equals("slice")) {
          job.begin(new Window(order));
          answer = job.answers.take();
        } else {
          if (job != null) job.close();
          job = order.get("step").equals("open") ? jobOf(order) : null;
          if (job != null) job.open();
        }
      } catch (Exception error) {
        answer = failure(error);
      }
      System.out.println(answer);
    }
    System.exit(0);
  }

  static String failure(Exception error) {
    return "{\"error\":\"" + error.toString().replaceAll("[\"\\\\\\p{Cntrl}]", " ") + "\"}";
  }

  static Job jobOf(Map<String, String> order) {
    if (order.get("kind").equals("handoff")) return new Handoff(order);
    return order.get("kind").equals("paths") ? new Paths(order) : new Cycles(order);
  }

  static double now() {
    return System.nanoTime() / 1e6;
  }

  /** It opens with the first event after the lead-in. */
  static class Window {
    final double durationMs;
    final double opensAt;
    double openedAt = Double.POSITIVE_INFINITY;

    Window(Map<String, String> order) {
      durationMs = Double.parseDouble(order.get("durationMs"));
      opensAt = now() + Double.parseDouble(order.get("leadInMs"));
    }

    boolean isOpen(double now) {
      if (now >= opensAt) openedAt = Math.min(openedAt, now);
      return now > openedAt;
    }

    boolean isOver(double now) {
      return now - openedAt >= durationMs;
    }
  }

  /** One for each task. Threads that share a mutex object share its watcher, and all wake at each event. */
  static class Mutex extends InterProcessMutex {
    Mutex(CuratorFramework client, String directory) {
      super(client, directory);
    }

    String node() {
      return getLockPath();
    }
  }

  abstract static class Job {
    final BlockingQueue<String> answers = new LinkedBlockingQueue<>();
    final List<CuratorFramework> clients = new ArrayList<>();
    final ExecutorService threads = Executors.newCachedThreadPool();
    final Map<String, String> order;
    final String directory;
    volatile boolean isClosed;
    private boolean isHeld;
    private String lastNumber = "";

    Job(Map<String, String> order) {
      this.order = order;
      directory = order.get("directory");
    }

    /** Starts a slice, which ends with an answer. */
    abstract void begin(Window window);

    int number(String name) {
      return Integer.parseInt(order.get(name));
    }

    void open() throws Exception {
      String[] servers = order.get("address").split(",");
      for (int session = 0; session < number("sessions"); session++) {
        CuratorFramework client = CuratorFrameworkFactory.builder().connectString(servers[session % servers.length])
            .sessionTimeoutMs(30_000).retryPolicy(new RetryNTimes(0, 0)).ensembleTracker(false).build();
        clients.add(client);
        client.start();
      }
      for (CuratorFramework client : clients) client.blockUntilConnected();
    }

    void spawn(Callable<?> task) {
      threads.execute(() -> {
        try {
          task.call();
        } catch (Exception error) {
          answers.add(failure(error));
        }
      });
    }

    synchronized void enter(String node) {
      String number = node.substring(node.length() - 10);
      if (isHeld) throw new IllegalStateException(node + " was granted while the lock was held");
      if (number.compareTo(lastNumber) <= 0) throw new IllegalStateException(node + " was granted out of turn");
      isHeld = true;
      lastNumber = number;
    }

    synchronized void leave() {
      isHeld = false;
    }

    void close() throws Exception {
      isClosed = true;
      List<Future<?>> closing = new ArrayList<>();
      for (CuratorFramework client : clients) closing.add(threads.submit(client::close));
      for (Future<?> closed : closing) closed.get();
      threads.shutdownNow();
      if (!threads.awaitTermination(30, TimeUnit.SECONDS)) throw new IllegalStateException("threads are still running");
    }
  }

  /**
   * Only the holder touches the results, and `enter` and `leave` order one holder's writes before the next's reads.
   * Between slices, the last holder keeps the lock and waits for the next window.
   */
  static class Handoff extends Job {
    static final int DEPTH_CHECK_EVERY = 16;
    static final int JOIN_SINGLY = 200;
    final BlockingQueue<Window> windows = new LinkedBlockingQueue<>();
    final List<Double> samplesMs = new ArrayList<>();
    final List<Integer> depths = new ArrayList<>();
    final int holdMs = number("holdMs");
    Window window;
    int joined;
    int released;
    int local;
    volatile int releasedBy = -1;
    volatile double releasedAt = Double.NaN;

    Handoff(Map<String, String> order) {
      super(order);
    }

    @Override
    void open() throws Exception {
      super.open();
      while (joined <= number("waiters")) {
        int session = join();
        if (joined > JOIN_SINGLY && joined <= number("waiters") && session != clients.size() - 1) continue;
        while (countAt(session) < joined && answers.isEmpty()) {}
      }
    }

    @Override
    void begin(Window next) {
      windows.add(next);
    }

    int countAt(int session) throws Exception {
      return clients.get(session).checkExists().forPath(directory).getNumChildren();
    }

    int join() {
      int session = joined++ % clients.size();
      spawn(() -> hold(session));
      return session;
    }

    Void hold(int session) throws Exception {
      Mutex mutex = new Mutex(clients.get(session), directory);
      mutex.acquire();
      double now = now();
      if (isClosed) return null;
      enter(mutex.node());
      if (window != null) {
        if (window.isOpen(now) && !Double.isNaN(releasedAt)) {
          samplesMs.add(now - releasedAt);
          if (session == releasedBy) local++;
        }
        join();
        if (window.isOver(now) && !samplesMs.isEmpty()) {
          answers.add("{\"samplesMs\":" + samplesMs + ",\"depths\":" + depths + ",\"local\":" + local + "}");
          samplesMs.clear();
          depths.clear();
          local = released = 0;
          window = null;
        }
      }
      if (window == null) window = windows.take();
      if (holdMs > 0) Thread.sleep(holdMs);
      boolean checksDepth = released++ % DEPTH_CHECK_EVERY == 1;
      if (checksDepth) depths.add(countAt(session) - 1);
      leave();
      releasedBy = session;
      releasedAt = checksDepth ? Double.NaN : now();
      mutex.release();
      return null;
    }
  }

  /** Each task takes turns until the window is over. A turn calls `count` when it is granted. */
  abstract static class Rate extends Job {
    final int tasks = number("tasks");
    private Window window;
    private int counted;
    private volatile double perSecond;

    Rate(Map<String, String> order) {
      super(order);
    }

    abstract void turn(int task) throws Exception;

    @Override
    void begin(Window next) {
      window = next;
      counted = 0;
      perSecond = 0;
      AtomicInteger running = new AtomicInteger(tasks);
      for (int index = 0; index < tasks; index++) {
        int task = index;
        spawn(() -> {
          while (perSecond == 0) turn(task);
          return running.decrementAndGet() == 0 && answers.add("{\"value\":" + perSecond + "}");
        });
      }
    }

    synchronized void count() {
      double now = now();
      if (perSecond != 0 || !window.isOpen(now)) return;
      counted++;
      if (window.isOver(now)) perSecond = 1000 * counted / (now - window.openedAt);
    }
  }

  static class Cycles extends Rate {
    final Mutex[] mutexes = new Mutex[tasks];

    Cycles(Map<String, String> order) {
      super(order);
    }

    @Override
    void turn(int task) throws Exception {
      if (mutexes[task] == null) mutexes[task] = new Mutex(clients.get(task % clients.size()), directory);
      mutexes[task].acquire();
      enter(mutexes[task].node());
      count();
      leave();
      mutexes[task].release();
    }
  }

  /** The names are those of `pathsOf` in src/cli/bench/paths.ts. */
  static class Paths extends Rate {
    static final int LONG_LIVED = 4;
    final String pattern = order.get("pattern");
    final int[] turns = new int[tasks];
    final int[] thrice = new int[tasks];

    Paths(Map<String, String> order) {
      super(order);
    }

    @Override
    void turn(int task) throws Exception {
      int turn = turns[task]++;
      char kind = pattern.charAt((task + turn) % pattern.length());
      int number = kind == 'n' ? turn : kind == 't' ? thrice[task]++ / 3 : turn % LONG_LIVED;
      Mutex mutex = new Mutex(clients.get(0), directory + "/" + task + "-" + kind + number);
      mutex.acquire();
      count();
      mutex.release();
    }
  }
}
