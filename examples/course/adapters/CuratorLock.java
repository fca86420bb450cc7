import java.util.Scanner;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryNTimes;

/** Curator's mutex behind the checker's lines. The argument "defaults" leaves out the listener. */
public class CuratorLock {
  private static final AtomicBoolean held = new AtomicBoolean();
  private static CuratorFramework client;
  private static InterProcessMutex mutex;

  public static void main(String[] args) {
    for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
      try {
        System.out.println(obey(lines.nextLine().split(" "), args.length == 0 || !args[0].equals("defaults")));
      } catch (Exception error) {
        System.out.println("error " + error);
      }
    }
    System.exit(0);
  }

  private static String obey(String[] words, boolean listens) throws Exception {
    switch (words[0]) {
      case "connect":
        int timeoutMs = Integer.parseInt(words[3]);
        client = CuratorFrameworkFactory.newClient(words[1] + ":" + words[2], timeoutMs, 15000, new RetryNTimes(3, 100));
        if (listens) {
          client.getConnectionStateListenable().addListener((source, state) -> {
            if (!state.isConnected() && held.getAndSet(false)) System.out.println("lost");
          });
        }
        client.start();
        client.blockUntilConnected();
        return "connected " + client.getZookeeperClient().getZooKeeper().getSessionId();
      case "lock":
        mutex = new InterProcessMutex(client, words[1]);
        mutex.acquire();
        held.set(true);
        return "locked";
      default:
        held.set(false);
        mutex.release();
        return "unlocked";
    }
  }
}
