import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.stream.LongStream;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * A persistent load on one queue through the stock ActiveMQ client, auditing every message.
 *
 * <p>Arguments: URL MODE PRODUCERS CONSUMERS BODIES. Each line of standard input starts a round of
 * that many milliseconds, which ends with one line of JSON.
 */
public final class JmsLoad {
  /** With FORWARD, a transacted listener stands between async producers and the queue, and its commits are timed. */
  private enum Mode { ASYNC, TRANSACTED, SYNC, FORWARD }

  private static final String QUEUE = "bench.jms";
  private static final String INBOX = "bench.jms.in";
  private static final int INBOX_DEPTH = 100;
  private static final int BATCH = 100;
  private static final long PATIENCE_NANOS = 30_000_000_000L;

  private final ActiveMQConnectionFactory factory;
  private final Mode mode;
  private final int consumers;
  private final List<String> bodies;

  private final List<Connection> connections = new ArrayList<>();
  private final int[] sent; // by producer
  private volatile boolean over;

  // Guarded by this.
  private final BitSet[] seen; // sequence numbers, by producer
  private final LongStream.Builder waits = LongStream.builder();
  private long distinct, doubled, invented, damaged, reordered;
  private long lastEvent = System.nanoTime();

  private JmsLoad(String[] args, List<String> bodies) {
    mode = Mode.valueOf(args[1]);
    factory = new ActiveMQConnectionFactory(args[0]);
    factory.setUseAsyncSend(mode == Mode.ASYNC || mode == Mode.FORWARD);
    sent = new int[Integer.parseInt(args[2])];
    seen = new BitSet[sent.length];
    Arrays.setAll(seen, producer -> new BitSet());
    consumers = Integer.parseInt(args[3]);
    this.bodies = bodies;
  }

  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, e) -> {
      e.printStackTrace();
      System.exit(1);
    });
    List<String> bodies = Files.readAllLines(Path.of(args[4]));
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String millis = in.readLine(); millis != null; millis = in.readLine()) {
      System.out.println(new JmsLoad(args, bodies).round(Long.parseLong(millis)));
    }
  }

  private String round(long millis) throws JMSException, InterruptedException {
    List<Thread> receivers = new ArrayList<>();
    for (int i = 0; i < consumers; i++) {
      Session session = connect(mode == Mode.TRANSACTED);
      MessageConsumer consumer = session.createConsumer(session.createQueue(QUEUE));
      receivers.add(thread(() -> consume(session, consumer)));
    }
    List<Thread> senders = new ArrayList<>();
    for (int i = 0; i < sent.length; i++) {
      Session session = connect(mode == Mode.TRANSACTED);
      int producer = i;
      senders.add(thread(() -> produce(session, producer, millis)));
    }
    if (mode == Mode.FORWARD) {
      forward(connect(true));
    }
    receivers.forEach(Thread::start);
    long began = System.nanoTime();
    senders.forEach(Thread::start);
    long total = 0;
    for (int i = 0; i < sent.length; i++) {
      senders.get(i).join();
      total += sent[i];
    }
    while (awaits(total)) {
      Thread.sleep(10);
    }
    over = true;
    for (Thread receiver : receivers) {
      receiver.join();
    }
    for (Connection connection : connections) {
      connection.close();
    }
    return report(total, began);
  }

  private Session connect(boolean transacted) throws JMSException {
    Connection connection = factory.createConnection();
    connections.add(connection);
    // A refused async send is reported only here.
    connection.setExceptionListener(e -> Thread.getDefaultUncaughtExceptionHandler().uncaughtException(Thread.currentThread(), e));
    connection.start();
    return connection.createSession(transacted, Session.AUTO_ACKNOWLEDGE);
  }

  private static Thread thread(Callable<Void> work) {
    return new Thread(() -> {
      try {
        work.call();
      } catch (Exception e) {
        throw new IllegalStateException(e);
      }
    });
  }

  private String body(int producer, int seq) {
    return bodies.get((int) ((producer * 7919L + seq) % bodies.size()));
  }

  private Void produce(Session session, int producer, long millis) throws JMSException, InterruptedException {
    MessageProducer sender = session.createProducer(session.createQueue(mode == Mode.FORWARD ? INBOX : QUEUE));
    long end = System.nanoTime() + millis * 1_000_000;
    int seq = 0;
    do {
      long called = 0;
      for (int n = mode == Mode.TRANSACTED ? BATCH : 1; n > 0; n--, seq++) {
        Message message = session.createTextMessage(body(producer, seq));
        message.setLongProperty("id", (long) producer << 32 | seq);
        called = System.nanoTime();
        sender.send(message);
      }
      if (mode == Mode.TRANSACTED) {
        called = System.nanoTime();
        session.commit();
      }
      if (mode == Mode.FORWARD) {
        awaitRoom(producer, seq);
      } else {
        waited(called);
      }
    } while (System.nanoTime() - end < 0);
    sent[producer] = seq;
    return null;
  }

  /** Keeps the forwarder busy, and its backlog short. */
  private synchronized void awaitRoom(int producer, int seq) throws InterruptedException {
    if (seq - seen[producer].length() >= INBOX_DEPTH) {
      lastEvent = System.nanoTime();
      while (awaits(distinct + 1) && seq - seen[producer].length() > INBOX_DEPTH / 2) {
        wait(1);
      }
    }
  }

  private void forward(Session session) throws JMSException {
    MessageProducer sender = session.createProducer(session.createQueue(QUEUE));
    session.createConsumer(session.createQueue(INBOX)).setMessageListener(message -> {
      try {
        sender.send(message);
        long called = System.nanoTime();
        session.commit();
        waited(called);
      } catch (JMSException e) {
        Thread.getDefaultUncaughtExceptionHandler().uncaughtException(Thread.currentThread(), e);
      }
    });
  }

  /** Goes on until the round is over and nothing more arrives, so that a late repeat is seen. */
  private Void consume(Session session, MessageConsumer consumer) throws JMSException {
    int[] highest = new int[sent.length];
    int uncommitted = 0;
    Message message;
    do {
      message = consumer.receive(100);
      if (message != null) {
        long id = message.propertyExists("id") ? message.getLongProperty("id") : -1;
        see((int) (id >> 32), (int) id, message instanceof TextMessage text ? text.getText() : null, highest);
        uncommitted++;
      }
      if (mode == Mode.TRANSACTED && uncommitted >= (message == null ? 1 : BATCH)) {
        session.commit();
        uncommitted = 0;
      }
    } while (message != null || !over);
    return null;
  }

  private synchronized void waited(long since) {
    lastEvent = System.nanoTime();
    waits.add(lastEvent - since);
  }

  private synchronized void see(int producer, int seq, String text, int[] highest) {
    if (producer < 0 || producer >= seen.length || seq < 0) {
      invented++;
    } else if (!body(producer, seq).equals(text)) {
      damaged++;
    } else if (seen[producer].get(seq)) {
      doubled++;
    } else {
      seen[producer].set(seq);
      distinct++;
      lastEvent = System.nanoTime();
      reordered += seq < highest[producer] ? 1 : 0;
      highest[producer] = Math.max(highest[producer], seq);
    }
  }

  private synchronized boolean awaits(long total) {
    return distinct < total && System.nanoTime() - lastEvent < PATIENCE_NANOS;
  }

  private synchronized String report(long total, long began) {
    long genuine = 0;
    for (int producer = 0; producer < sent.length; producer++) {
      genuine += seen[producer].get(0, sent[producer]).cardinality();
    }
    long[] sorted = waits.build().sorted().toArray();
    return String.format(Locale.ROOT,
        "{\"sent\":%d,\"seconds\":%f,\"waitP50\":%f,\"waitP99\":%f,"
            + "\"audit\":{\"lost\":%d,\"doubled\":%d,\"invented\":%d,\"damaged\":%d,\"reordered\":%d}}",
        total, (lastEvent - began) / 1e9, sorted[sorted.length / 2] / 1e6, sorted[(int) (sorted.length * 0.99)] / 1e6,
        total - genuine, doubled, invented + distinct - genuine, damaged, reordered);
  }
}
