import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedBarrier;
import org.apache.curator.framework.recipes.barriers.DistributedDoubleBarrier;
import org.apache.curator.framework.recipes.leader.LeaderSelector;
import org.apache.curator.framework.recipes.leader.LeaderSelectorListenerAdapter;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.retry.RetryNTimes;
import org.apache.zookeeper.CreateMode;

/** A Curator client that answers one line for each command it reads. See peers.ts and workshop.ts. */
public class CuratorPeer {
  interface Step {
    void run() throws Exception;
  }

  private final CuratorFramework client;
  private final String path;
  private final Path workshop;
  private final String name;
  private final InterProcessMutex mutex;
  private final InterProcessReadWriteLock readWrite;
  private final Deque<Lease> leases = new ArrayDeque<>();
  private String downgraded;
  private DistributedDoubleBarrier round;

  CuratorPeer(CuratorFramework client, String path, Path workshop, String name) {
    this.client = client;
    this.path = path;
    this.workshop = workshop;
    this.name = name;
    mutex = new InterProcessMutex(client, path);
    readWrite = new InterProcessReadWriteLock(client, path);
  }

  public static void main(String[] args) {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryNTimes(3, 100))) {
      client.start();
      client.blockUntilConnected();
      CuratorPeer peer = new CuratorPeer(client, args[1], Path.of(args[2]), args[3]);
      System.out.println("ready");
      BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
      for (String line; (line = commands.readLine()) != null; ) System.out.println(peer.answer(line.split(" ")));
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private Object answer(String[] words) throws Exception {
    switch (words[0]) {
      case "try":
        return lock(words[1]).acquire(0, TimeUnit.MILLISECONDS);
      case "release":
        lock(words[1]).release();
        return "released";
      case "lease":
        Lease lease = new InterProcessSemaphoreV2(client, path, Integer.parseInt(words[1]))
            .acquire(Long.parseLong(words[2]), TimeUnit.MILLISECONDS);
        return lease != null && leases.add(lease);
      case "return":
        leases.remove().close();
        return "returned";
      case "downgrade-in-place":
        downgradeInPlace();
        return "reading";
      case "end-downgrade":
        client.delete().forPath(downgraded);
        return "released";
      case "stand":
        selector(() -> new CountDownLatch(1).await()).start();
        return "standing";
      case "leader":
        return selector(() -> {}).getLeader().getId();
      case "work":
        return work(words[1], words.length > 2 ? Integer.parseInt(words[2]) : 1);
      case "add":
        return count(Long.parseLong(words[1]), Integer.parseInt(words[2]));
      case "set-barrier":
        new DistributedBarrier(client, path).setBarrier();
        return "set";
      case "remove-barrier":
        new DistributedBarrier(client, path).removeBarrier();
        return "removed";
      case "wait-barrier":
        new DistributedBarrier(client, path).waitOnBarrier();
        return "passed";
      case "enter":
        round = new DistributedDoubleBarrier(client, path, Integer.parseInt(words[1]));
        round.enter();
        return "entered";
      case "leave":
        round.leave();
        return "left";
      default:
        throw new IllegalArgumentException("unknown command " + words[0]);
    }
  }

  /** Adds the amount to the shared counter so many times, and returns its value. */
  private long count(long amount, int times) throws Exception {
    DistributedAtomicLong counter = new DistributedAtomicLong(client, path, new RetryNTimes(100, 1));
    for (int added = 0; added < times; ) if (counter.add(amount).succeeded()) added++;
    return counter.get().postValue();
  }

  private InterProcessLock lock(String recipe) {
    switch (recipe) {
      case "mutex":
        return mutex;
      case "read":
        return readWrite.readLock();
      case "write":
        return readWrite.writeLock();
      default:
        throw new IllegalArgumentException("unknown recipe " + recipe);
    }
  }

  /** Returns how many times it added to the counter. */
  private int work(String recipe, int permits) throws Exception {
    if (recipe.equals("leader")) return lead();
    InterProcessSemaphoreV2 semaphore = new InterProcessSemaphoreV2(client, path, permits);
    int additions = 0;
    while (!isStopped()) {
      switch (recipe) {
        case "none":
          add();
          break;
        case "semaphore":
          try (Lease lease = semaphore.acquire()) {
            add();
          }
          break;
        case "downgrade":
          readWrite.writeLock().acquire();
          add();
          readWrite.readLock().acquire();
          readWrite.writeLock().release();
          visit("downgraded", () -> Thread.sleep(5));
          readWrite.readLock().release();
          break;
        case "downgrade-in-place":
          readWrite.writeLock().acquire();
          add();
          downgradeInPlace();
          visit("read", () -> Thread.sleep(5));
          client.delete().forPath(downgraded);
          break;
        default:
          lock(recipe).acquire();
          if (recipe.equals("read")) visit("read", () -> Thread.sleep(5));
          else add();
          lock(recipe).release();
      }
      if (!recipe.equals("read")) additions++;
    }
    return additions;
  }

  /**
   * The downgrade of later Curator releases, which Debian does not ship, made from this release's parts: the read node
   * takes the number of the write node, and so stands ahead of all who wait.
   */
  private void downgradeInPlace() throws Exception {
    String writer = readWrite.writeLock().getParticipantNodes().iterator().next();
    String reader = path + "/__READ__" + writer.substring(writer.length() - 10);
    downgraded = client.create().withProtection().withMode(CreateMode.EPHEMERAL).forPath(reader);
    readWrite.writeLock().release();
  }

  private int lead() throws Exception {
    AtomicInteger additions = new AtomicInteger();
    CountDownLatch stopped = new CountDownLatch(1);
    Step term = () -> {
      if (isStopped()) {
        stopped.countDown();
      } else {
        add();
        additions.incrementAndGet();
      }
    };
    try (LeaderSelector selector = selector(term)) {
      selector.autoRequeue();
      selector.start();
      stopped.await();
    }
    return additions.get();
  }

  private LeaderSelector selector(Step term) {
    LeaderSelector selector = new LeaderSelector(client, path, new LeaderSelectorListenerAdapter() {
      @Override
      public void takeLeadership(CuratorFramework unused) throws Exception {
        term.run();
      }
    });
    selector.setId(name);
    return selector;
  }

  private boolean isStopped() {
    return Files.exists(workshop.resolve("stop"));
  }

  private void add() throws Exception {
    visit("add", () -> {
      try (RandomAccessFile counter = new RandomAccessFile(workshop.resolve("counter").toFile(), "rw")) {
        byte[] digits = new byte[10];
        counter.readFully(digits);
        Thread.sleep(5);
        counter.seek(0);
        counter.write(String.format("%010d", Long.parseLong(new String(digits)) + 1).getBytes());
      }
    });
  }

  private void visit(String activity, Step step) throws Exception {
    Path journal = workshop.resolve("journal");
    Files.writeString(journal, "enter " + name + " " + activity + "\n", StandardOpenOption.APPEND);
    step.run();
    Files.writeString(journal, "leave " + name + " " + activity + "\n", StandardOpenOption.APPEND);
  }
}
