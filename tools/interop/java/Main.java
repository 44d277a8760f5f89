import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/**
 * Runs the public methods of the case classes. Arguments: OPENWIRE STOMP FILTER HTTP, the last empty
 * for ActiveMQ. It prints a line for each case: its name, a tab, and why it failed, if it did.
 */
public final class Main {
  private Main() {}

  public static void main(String[] args) throws InterruptedException {
    Cases.openWire = args[0];
    Cases.stomp = args[1];
    run(args[2], 6, List.of(Messages.class, Consumers.class, Connections.class, Advisories.class, Xa.class, LostAnswers.class));
    if (!args[3].isEmpty()) {
      Operators.http = args[3];
      run(args[2], 3, List.of(Operators.class));
    }
    run(args[2], 1, List.of(Crashes.class));
    System.exit(0);
  }

  private static void run(String filter, int threads, List<Class<? extends Cases>> classes) throws InterruptedException {
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    for (Class<? extends Cases> type : classes) {
      for (Method method : type.getDeclaredMethods()) {
        String name = type.getName() + "." + method.getName();
        if (Modifier.isPublic(method.getModifiers()) && name.contains(filter)) {
          pool.execute(() -> System.out.println(name + "\t" + failureOf(type, method, name)));
        }
      }
    }
    pool.shutdown();
    if (!pool.awaitTermination(2, TimeUnit.MINUTES)) {
      Thread.getAllStackTraces().values().forEach(stack -> System.err.println(Arrays.toString(stack)));
      System.exit(1);
    }
  }

  private static String failureOf(Class<? extends Cases> type, Method method, String name) {
    try {
      Cases cases = type.getDeclaredConstructor().newInstance();
      cases.name = name;
      try {
        method.invoke(cases);
        return cases.errors.isEmpty() ? "" : describe(cases.errors.peek());
      } finally {
        cases.closeAll();
      }
    } catch (ReflectiveOperationException e) {
      return describe(e instanceof InvocationTargetException ? e.getCause() : e);
    }
  }

  private static String describe(Throwable failure) {
    List<StackTraceElement> ours = Arrays.stream(failure.getStackTrace()).filter(f -> !f.getClassName().contains(".")).toList();
    return (failure + " at " + ours).replace('\n', ' ');
  }

  /** Returns when the broker has been killed and serves again. */
  static void crashBroker() throws IOException {
    System.out.println("crash");
    int read;
    do {
      read = System.in.read();
    } while (read != '\n' && read >= 0);
  }
}
